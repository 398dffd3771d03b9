"""How far into the answer a word stands."""

import math

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class Position(Signal):
    name = "position"
    title = "Place in the answer"
    kinds = ("word",)
    either_sign = True

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        return math.log(1 + subject.first_token)
