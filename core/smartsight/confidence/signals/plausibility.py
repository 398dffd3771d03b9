"""The log-probability of a claim's least likely token, as a caption of the videos."""

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal

_REQUEST = "Describe the video in one sentence."
# Any sentence has a token about this unlikely. Doing better earns nothing, or a fluent claim from
# another model would be believed for its fluency.
_UNREMARKABLE_LOGPROB = -8.0


@register_signal
class Plausibility(Signal):
    name = "plausibility"
    title = "Plausibility as a caption"
    kinds = costly_kinds = ("claim",)

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        [claim] = subject.statements
        # Without its full stop, which surprises a model that would have said more.
        caption = claim[0].upper() + claim[1:].rstrip(".! ")
        return min([_UNREMARKABLE_LOGPROB, *probes.reply_logprobs(_REQUEST, caption)[1:]])
