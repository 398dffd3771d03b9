"""The paper's score, over its maximum."""

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class NormalizedTac(Signal):
    name = "tac"
    title = "Attention spread over time (TAC)"
    kinds = "claim", "yes_no", "open"

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        tac = None if subject.attention is None else probes.tac(subject.attention)
        return tac.normalized if tac else None
