"""Results as text for an agent or a person, who reads no metadata."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from smartsight.base.clock import clock

if TYPE_CHECKING:
    from smartsight import Moments, Summary

_VERDICTS = {None: "", True: " Accepted.", False: " Rejected: do not act on this."}


def with_verdict(text: str, metadata: Mapping[str, Any]) -> str:
    if metadata["confidence"] is None:
        return text
    return f"{text}\n\nConfidence: {chance(metadata)}.{_VERDICTS[metadata['accepted']]}"


def chance(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['confidence']:.2f}{'' if metadata['calibrated'] else ' (not calibrated)'}"


def of_claim(metadata: Mapping[str, Any]) -> str:
    from smartsight.confidence.gate import is_likely  # the command line starts without it

    likely = (
        "More likely true than false." if is_likely(metadata["confidence"]) else "Not supported."
    )
    verdicts = {None: likely, True: "Supported.", False: "Not supported: do not act on it."}
    return f"{verdicts[metadata['accepted']]} Probability that it is true: {chance(metadata)}."


def of_moments(moments: Moments) -> str:
    if not moments:
        return f"Not found. The likeliest range has a chance of {moments.chance:.2f}."
    return "\n".join(f"{span(m.start_s, m.end_s)}: confidence {m.confidence:.2f}" for m in moments)


def of_summary(summary: Summary) -> str:
    chapters = [
        f"{span(c.start_s, c.end_s)} (confidence {c.confidence:.2f}): {c.text}"
        for c in summary.chapters
    ]
    return "\n".join([f"{summary.text} (confidence {summary.confidence:.2f})", "", *chapters])


def span(start_s: float, end_s: float) -> str:
    return f"{clock(start_s)} to {clock(end_s)}"
