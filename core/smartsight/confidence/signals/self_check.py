"""What the model says when it is asked whether the video shows the statement."""

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class SelfCheck(Signal):
    name = "self_check"
    title = "The model's own check"
    kinds = "claim", "yes_no", "choice", "open"
    costly_kinds = "yes_no", "choice", "open"  # a claim's check has been run already
    speaks_for_yes = True

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        if subject.kind == "yes_no":
            return probes.ask_plainly()
        separator = ", " if subject.is_json else " "
        return probes.check(separator.join(subject.statements)) if subject.statements else None
