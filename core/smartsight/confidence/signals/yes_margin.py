"""Yes against no as the first word of the reply itself."""

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class YesMargin(Signal):
    name = "yes_margin"
    title = "Lead of yes over no"
    kinds = ("yes_no",)
    speaks_for_yes = True

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        logits = subject.verdict_logits
        return None if logits is None else probes.yes_margin(logits)
