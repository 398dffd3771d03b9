"""The one place that accepts or rejects an answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from smartsight.answer import Answer
from smartsight.confidence.trimming import without_doubtful_sentences
from smartsight.errors import LowConfidenceError
from smartsight.messages import Message, videos_in
from smartsight.options import Options

REFUSAL = "I cannot answer that reliably from this video."
NOT_FOUND = "I found nothing about that in these videos."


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
    least = options.min_confidence or 0
    if options.on_low_confidence == "trim" and (kept := without_doubtful_sentences(answer, least)):
        answer = kept.model_copy(update={"accepted": accepts(kept, options)})
    if answer.accepted is not False or options.on_low_confidence == "flag":
        return answer
    if options.on_low_confidence != "raise":
        return withheld(answer)
    # The text stays out of the message, which agents and logs would pass on.
    reasons = " and ".join(_shortfalls(answer.metadata(), options.min_confidence, options.min_tac))
    raise LowConfidenceError(f"The answer was rejected: {reasons}.", answer)


def withheld(answer: Answer) -> Answer:
    update = {"text": REFUSAL, "reasoning": "", "spans": (), "tool_calls": ()}
    return answer.model_copy(update=update)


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
