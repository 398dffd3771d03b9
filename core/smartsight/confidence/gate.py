"""The one place that accepts or rejects an answer."""

from collections.abc import Callable

from smartsight.answer import Answer
from smartsight.errors import LowConfidenceError
from smartsight.options import Options

REFUSAL = "I cannot answer that reliably from this video."


def is_set(options: Options) -> bool:
    return options.min_confidence is not None or options.min_tac is not None


def answer_through(attempt: Callable[[int], Answer], attempts: int, options: Options) -> Answer:
    """The first attempt that meets every threshold, else what `on_low_confidence` makes of the
    most confident one. For answers about a video; others have nothing to be gated on."""
    rejected = []
    for number in range(attempts):
        answer = attempt(number)
        if not _shortfalls(answer, options):
            return answer.model_copy(update={"accepted": True, "attempts": number + 1})
        rejected.append(answer)
    best = max(rejected, key=lambda answer: answer.confidence or 0)
    best = best.model_copy(update={"accepted": False, "attempts": attempts})
    if options.on_low_confidence == "raise":
        # The text stays out of the message, which agents and logs would pass on.
        reasons = " and ".join(_shortfalls(best, options))
        raise LowConfidenceError(f"The answer was rejected: {reasons}.", best)
    if options.on_low_confidence == "abstain":
        return best.model_copy(update={"text": REFUSAL})
    return best


def _shortfalls(answer: Answer, options: Options) -> list[str]:
    checks = (
        ("confidence", answer.confidence, "min_confidence", options.min_confidence),
        (
            "normalised TAC",
            answer.tac.normalized if answer.tac else None,
            "min_tac",
            options.min_tac,
        ),
    )
    return [
        f"it has no {name} to meet {option}={minimum:g}"
        if value is None
        else f"its {name} of {value:.3f} is below {option}={minimum:g}"
        for name, value, option, minimum in checks
        if minimum is not None and not (value is not None and value >= minimum)
    ]
