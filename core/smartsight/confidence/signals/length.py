"""How many content words an open answer has."""

import math

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class Length(Signal):
    name = "length"
    title = "Length"
    kinds = ("open",)
    either_sign = True

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        return math.log(1 + subject.word_count)
