"""Measuring the signals that a call wants."""

import math
from collections.abc import Sequence

from smartsight.confidence.signals import SIGNALS, Signal, Subject
from smartsight.errors import ModelError
from smartsight.language.words import Piece
from smartsight.pipeline.call import Call
from smartsight.pipeline.probes import ModelProbes
from smartsight.trace import Signals, Statement


def statements_of(
    parts: Sequence[tuple[Piece, Subject]], call: Call, probes: ModelProbes
) -> list[Statement]:
    measured = signals_of([subject for _, subject in parts], call, probes)
    return [
        Statement(**piece._asdict(), signals=signals)
        for (piece, _), signals in zip(parts, measured, strict=True)
    ]


def signals_of(subjects: Sequence[Subject], call: Call, probes: ModelProbes) -> list[Signals]:
    """Every wanted signal of each subject. The subjects are of one kind."""
    found: list[Signals] = [{} for _ in subjects]
    for signal in SIGNALS.values():
        if not subjects or not _is_wanted(signal, subjects[0], call):
            continue
        for signals, value in zip(found, signal.measure_all(subjects, probes), strict=True):
            if value is None:
                continue
            if not math.isfinite(value):  # `min` and `max` would pass over a NaN
                raise ModelError(f"The signal {signal.name} is {value}, so there is no score.")
            signals[signal.name] = float(value)
    return found


def _is_wanted(signal: Signal, subject: Subject, call: Call) -> bool:
    if subject.kind not in signal.kinds:
        return False
    if subject.kind not in signal.costly_kinds or call.options.all_signals:
        return True
    grounds = call.plan.grounds
    if grounds.by_words or grounds.certainty is not None:
        return False
    if (grounds.windows or call.plan.missing) and subject.kind in ("claim", "yes_no"):
        return signal.name == "self_check"
    # The paper's method is promised at the paper's cost, unless a profile was made for it.
    fitted_for_tac = call.profile.settings and call.profile.settings.selection == "tac"
    if subject.kind in ("open", "word") and call.options.selection == "tac" and not fitted_for_tac:
        return False
    return signal.name in call.profile.formula(subject.kind).terms
