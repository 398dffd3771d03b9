"""A second opinion from an image-text encoder, which shares no weights with the video model."""

from collections.abc import Sequence
from statistics import fmean

from smartsight.confidence.signals.base import Probes, Signal, Subject, register_signal
from smartsight.language import words


@register_signal
class ImageText(Signal):
    name = "image_text"
    title = "Match with the frames (SigLIP)"
    kinds = costly_kinds = "claim", "yes_no", "choice", "open", "word"
    speaks_for_yes = True

    def measure_all(self, subjects: Sequence[Subject], probes: Probes) -> list[float | None]:
        # The encoder reads "no dog" as "dog", so a denial gets no second opinion.
        usable = [
            [s for s in subject.statements if not words.is_negated(s)] for subject in subjects
        ]
        kind = subjects[0].kind
        if kind == "choice" and not all(usable):  # choices have to compete on the same signals
            return [None] * len(subjects)
        texts = [text for statements in usable for text in statements]
        odds = dict(zip(texts, probes.match(texts, are_words=kind == "word"), strict=True))
        return [fmean(odds[text] for text in some) if some else None for some in usable]
