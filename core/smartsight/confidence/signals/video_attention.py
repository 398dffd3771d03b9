"""The share of attention that went to the videos."""

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal


@register_signal
class VideoAttention(Signal):
    name = "video_attention"
    title = "Attention on the video"
    kinds = "claim", "yes_no", "open", "word"

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        return None if subject.attention is None else float(subject.attention.sum())
