"""Timed chapters and a summary. Each is an answer about its own range, and is judged as one."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from smartsight.answer import Answer
from smartsight.confidence import gate
from smartsight.confidence.grounds import MOST_BY_WORDS
from smartsight.media.video import Words
from smartsight.moments import Chapter, Summary
from smartsight.pipeline.ask import ask
from smartsight.pipeline.call import Call
from smartsight.pipeline.evidence import timelines_of
from smartsight.timeline.chapters import chapters

_WHAT_IS_SEEN = "Describe the video in one sentence."
_WHAT_IS_SAID = "What is being discussed?"
_MOST_TOKENS = 80
_MOST_QUOTES = 6


def summarize(call: Call) -> Generator[Summary]:
    [timeline] = timelines_of(call)
    speech = timeline.lines("speech")
    words = Words(speech.cues(), timeline.lines("screen").cues() if len(speech.texts) else [])
    spans_s = chapters(timeline.windows(), speech)
    written: list[Chapter] = []

    def write(start_s: float, end_s: float, quotes: int = 2) -> Chapter:
        call.control.checkpoint("summarizing", len(written), len(spans_s) + 1)
        video = (
            timeline.video if timeline.video.is_sampled else timeline.video.within(start_s, end_s)
        )
        middles_s = speech.spans_s.mean(1)
        said = np.flatnonzero((start_s <= middles_s) & (middles_s < end_s))
        question = _WHAT_IS_SAID if len(said) else _WHAT_IS_SEEN
        answer = _answer(call, call.about(video.with_words(words), question, "answer"))
        timeline.keep()
        if len(said) and not gate.is_likely(answer.confidence):
            # A paraphrase that the lines do not bear out is worse than the most typical of them.
            parts = np.array_split(said, min(quotes, len(said)))
            quote = " ".join(f'"{speech.texts[speech.typical_of(part)]}"' for part in parts)
            answer = answer.model_copy(update={"text": quote, "confidence": MOST_BY_WORDS})
        return _gated(Chapter(start_s, end_s, answer.text, answer.confidence or 0), answer, call)

    for span_s in spans_s:
        written.append(write(*span_s))
    is_one_silent_chapter = len(written) == 1 and not len(speech.texts)
    whole = (
        written[0]
        if is_one_silent_chapter
        else write(spans_s[0][0], spans_s[-1][1], quotes=_MOST_QUOTES)
    )
    yield Summary(whole.text, whole.confidence, tuple(written), whole.accepted)


def _answer(call: Call, side: Call) -> Answer:
    tokens = min(call.options.max_new_tokens, _MOST_TOKENS)
    # A chapter about speech needs its lines, which even frames and the paper's method leave out.
    options = {"max_new_tokens": tokens, "evidence": "auto", "selection": "auto"}
    *_, answer = ask(replace(side, options=side.options.model_copy(update=options)))
    assert isinstance(answer, Answer)
    return answer


def _gated(chapter: Chapter, answer: Answer, call: Call) -> Chapter:
    """A gate withholds a chapter's text, and never ends the call."""
    if not call.is_gated:
        return chapter
    accepted = gate.accepts(answer, call.options)
    is_shown = accepted or call.options.on_low_confidence == "flag"
    return replace(chapter, accepted=accepted, text=chapter.text if is_shown else gate.REFUSAL)
