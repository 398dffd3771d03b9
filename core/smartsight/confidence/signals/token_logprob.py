"""The log-probability of a letter or a word, or of an open answer's mean token."""

from statistics import fmean

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class TokenLogprob(Signal):
    name = "token_logprob"
    title = "Probability of its tokens"
    kinds = "choice", "open", "word"

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        return fmean(subject.logprobs) if subject.kind == "open" else sum(subject.logprobs)
