"""How far to trust an answer, and what that came from."""

from dataclasses import dataclass, field

import numpy as np

from smartsight.answer import Alternative, Span
from smartsight.confidence import grounds
from smartsight.confidence.odds import (
    was_searched,
)
from smartsight.confidence.profile import Profile
from smartsight.trace import Signals, Trace


@dataclass(frozen=True)
class Assessment:
    """The fields of an `Answer` that say how far to trust it, and for choices which one it is."""

    confidence: float
    why_uncalibrated: str | None = None
    signals: Signals = field(default_factory=dict)
    drivers: dict[str, float] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    focus: tuple[float, ...] = ()
    fields: dict[str, float] = field(default_factory=dict)
    choice: int | None = field(default=None, repr=False)

    @property
    def calibrated(self) -> bool:
        return self.why_uncalibrated is None


def assessment_of(
    trace: Trace, profile: Profile, confidence: float, signals: Signals
) -> Assessment:
    formula = profile.formula(trace.judged_as)
    drivers = formula.pushes(signals)
    if was_searched(trace):
        drivers = profile.formula("claim").pushes({"self_check": signals["self_check"]})
        drivers |= grounds.search_pushes(trace.grounds)
    if trace.grounds.is_denial:
        drivers = {name: -push for name, push in drivers.items()}
    reason = None if formula.applies_to(signals) else "one of its signals could not be measured"
    return Assessment(float(confidence), reason, signals, drivers)


def focus_of(trace: Trace, profile: Profile) -> tuple[float, ...]:
    """Each time step's share of attention, with the model's bias for certain places removed."""
    usual = profile.usual_attention.get(trace.kind, ())
    if not usual or not _was_fitted_for(trace, profile) or len(usual) != len(trace.frame_attention):
        return ()
    excess = np.divide(trace.frame_attention, usual)
    return tuple((excess / excess.sum()).tolist())


def _was_fitted_for(trace: Trace, profile: Profile) -> bool:
    return profile.weights == trace.weights and trace.videos == 1 and not trace.is_constrained
