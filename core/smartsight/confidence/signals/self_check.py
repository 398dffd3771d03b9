"""What the model says when it is asked whether the video shows the statement."""

from collections.abc import Sequence

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class SelfCheck(Signal):
    name = "self_check"
    title = "The model's own check"
    kinds = "claim", "yes_no", "choice", "open"
    costly_kinds = "yes_no", "choice", "open"  # a claim's check has been run already
    speaks_for_yes = True

    def measure_all(self, subjects: Sequence[Subject], probes: Probes) -> list[float | None]:
        if subjects[0].kind == "yes_no":
            return [probes.ask_plainly() for _ in subjects]
        texts = [(", " if s.is_json else " ").join(s.statements) for s in subjects]
        margins = iter(probes.check([text for text in texts if text]))
        return [next(margins) if text else None for text in texts]
