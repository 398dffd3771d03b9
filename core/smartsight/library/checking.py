"""Checking another model's answer against the videos that it cites."""

from collections.abc import Mapping, Sequence
from typing import Any

from smartsight.confidence.signals import as_statements
from smartsight.engine import SmartSight
from smartsight.language import replies, words
from smartsight.video import Video


def chance_of(
    engine: SmartSight,
    videos: Sequence[Video],
    question: str,
    answer: str,
    options: Mapping[str, Any],
) -> float:
    """That of its least likely sentence, each on the video that supports it best."""
    options = {**options, "min_confidence": None, "min_tac": None}
    if (said_yes := replies.verdict(question, answer)) is not None:
        yes = max(_chance_of_yes(engine, video, question, options) for video in videos)
        return yes if said_yes else 1 - yes
    # "Red." means nothing without its question, and has to make one sentence with it.
    lead = words.asked(question).rstrip("?.! ") + ":" * bool(question.strip())
    [claim] = as_statements(lead, [answer])
    spans = (engine.verify(video, claim, **options).answer.spans for video in videos)
    chance: float = min(max(span.confidence for span in same) for same in zip(*spans, strict=True))
    return chance


def _chance_of_yes(
    engine: SmartSight, video: Video, question: str, options: Mapping[str, Any]
) -> float:
    answer = engine.ask(video, question, **{**options, "choices": ("Yes", "No")})
    return answer.alternatives[0].confidence
