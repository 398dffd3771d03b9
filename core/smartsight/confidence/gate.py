"""The one place that accepts or rejects an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from smartsight.answer import Answer
from smartsight.errors import LowConfidenceError
from smartsight.messages import Message, videos_in
from smartsight.options import Options

REFUSAL = "I cannot answer that reliably from this video."


def is_set(options: Options) -> bool:
    return options.min_confidence is not None or options.min_tac is not None


def applies(messages: Sequence[Message], options: Options) -> bool:
    """A conversation without video has no scores, and passes unjudged."""
    return is_set(options) and bool(videos_in(messages))


def accepts(answer: Answer, options: Options) -> bool:
    return not _shortfalls(answer.metadata(), options.min_confidence, options.min_tac)


def decide(attempts: Sequence[Answer], options: Options) -> Answer:
    """The last attempt if it meets every threshold, and otherwise the best, rejected."""
    best = attempts[-1]  # attempts at a closed question pool their evidence, so it knows the most
    accepted = accepts(best, options)
    if not accepted and best.kind == "open":
        best = max(attempts, key=lambda answer: answer.confidence or 0)
    return best.model_copy(update={"accepted": accepted, "attempts": len(attempts)})


def enforce(answer: Answer, options: Options) -> Answer:
    """What `on_low_confidence` makes of a rejected answer.

    Call it with nothing large in scope: the error's traceback keeps its callers' variables.
    """
    if options.on_low_confidence == "trim":
        answer = _without_doubtful_sentences(answer, options)
    if answer.accepted is not False or options.on_low_confidence == "flag":
        return answer
    if options.on_low_confidence != "raise":
        return answer.model_copy(
            update={"text": REFUSAL, "reasoning": "", "spans": (), "tool_calls": ()}
        )
    # The text stays out of the message, which agents and logs would pass on.
    reasons = " and ".join(_shortfalls(answer.metadata(), options.min_confidence, options.min_tac))
    raise LowConfidenceError(f"The answer was rejected: {reasons}.", answer)


def _without_doubtful_sentences(answer: Answer, options: Options) -> Answer:
    """Prose keeps the sentences that meet `min_confidence`, and is as sure as the weakest."""
    sentences = [span for span in answer.spans if span.level == "sentence"]
    kept = [span for span in sentences if span.confidence >= (options.min_confidence or 0)]
    is_prose = answer.kind == "open" and answer.trace is not None and not answer.trace.is_json
    # With nothing to cut, or nothing to keep, the verdict on the whole stands.
    if not is_prose or len(kept) in (0, len(sentences)):
        return answer
    text = ""
    spans = []
    for sentence in kept:
        gap = answer.text[len(answer.text[: sentence.start].rstrip()) : sentence.start]
        text += (gap or " ") if text else ""
        by = len(text) - sentence.start
        inside = (s for s in answer.spans if sentence.start <= s.start and s.end <= sentence.end)
        spans += [replace(span, start=span.start + by, end=span.end + by) for span in inside]
        text += sentence.text
    update = {
        "text": text,
        "reasoning": "",
        "spans": tuple(spans),
        "confidence": min(sentence.confidence for sentence in kept),
        "calibrated": False,
        "why_uncalibrated": answer.why_uncalibrated or "it was trimmed",
    }
    trimmed = answer.model_copy(update=update)
    return trimmed.model_copy(update={"accepted": accepts(trimmed, options)})


def is_likely(probability: float | None) -> bool:
    """No threshold, however low, makes a claim supported that is more likely false."""
    return probability is not None and probability > 0.5


def passes(
    metadata: Mapping[str, Any], min_confidence: float | None, min_tac: float | None
) -> bool:
    """Whether a video answer meets these thresholds, and no earlier gate rejected it."""
    return metadata["accepted"] is not False and not _shortfalls(metadata, min_confidence, min_tac)


def _shortfalls(
    metadata: Mapping[str, Any], min_confidence: float | None, min_tac: float | None
) -> list[str]:
    checks = (
        ("confidence", metadata["confidence"], "min_confidence", min_confidence),
        ("normalised TAC", (metadata["tac"] or {}).get("normalized"), "min_tac", min_tac),
    )
    reasons = [
        f"it has no {name} to meet {option}={minimum:g}"
        if value is None
        else f"its {name} of {value:.3f} is below {option}={minimum:g}"
        for name, value, option, minimum in checks
        if minimum is not None and not (value is not None and value >= minimum)
    ]
    if metadata["kind"] == "claim" and not is_likely(metadata["confidence"]):
        reasons.append("the claim is no more likely true than false")
    return reasons
