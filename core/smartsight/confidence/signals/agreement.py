"""How far the other candidates use the same words."""

from statistics import fmean

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal
from smartsight.language import words


@register_signal
class Agreement(Signal):
    name = "agreement"
    title = "Agreement among candidates"
    kinds = "open", "word"

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        if not subject.rivals:
            return None
        if subject.kind == "word":
            return fmean(subject.stems <= rival for rival in subject.rivals)
        return words.agreement(subject.stems, subject.rivals)
