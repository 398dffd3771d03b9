"""Checking another model's answer against the videos that it cites."""

from collections.abc import Mapping, Sequence
from typing import Any

from smartsight.calls import Engine
from smartsight.language import replies, words
from smartsight.media import Video


def chance_of(
    engine: Engine,
    videos: Sequence[Video],
    question: str,
    answer: str,
    options: Mapping[str, Any],
) -> float:
    """Return the chance of the least likely sentence, each judged on its best video."""
    options = {**options, "min_confidence": None, "min_tac": None}
    if (said_yes := replies.verdict(answer)) is None:
        # "Red." means nothing without its question, and has to make one sentence with it.
        lead = words.asked(question).rstrip("?.! ") + (":" if question.strip() else "")
        return _chance_of_claim(engine, videos, replies.as_statements(lead, [answer])[0], options)
    yes = max(engine.chance_of_yes(video, question, **options) for video in videos)
    chance = yes if said_yes else 1 - yes
    if words.new_words(answer, question):  # the answer says more than yes or no
        detail = replies.after_verdict(answer)
        return min(chance, _chance_of_claim(engine, videos, detail, options))
    return chance


def _chance_of_claim(
    engine: Engine, videos: Sequence[Video], claim: str, options: Mapping[str, Any]
) -> float:
    by_video = (engine.verify(video, claim, **options).answer.spans for video in videos)
    best: list[float] = [max(s.confidence for s in spans) for spans in zip(*by_video, strict=True)]
    return min(best)
