"""What an image-text encoder, which shares no weights with the video model, makes of a text."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from smartsight.decoding.view import View
from smartsight.decoding.vision import EncodedVideo
from smartsight.retrieval.encoder import ImageTextEncoder, start_loading


class SecondOpinion:
    def __init__(self, view: View, encoder_name: str) -> None:
        self._view, self._name = view, encoder_name
        self._known: dict[tuple[str, bool], float] = {}

    def matches(self, texts: Sequence[str], are_words: bool = False) -> list[float]:
        """The log-odds that each text belongs with the video that it fits best."""
        if new := [text for text in dict.fromkeys(texts) if (text, are_words) not in self._known]:
            embed = self._encoder.words if are_words else self._encoder.texts
            odds = self._encoder.log_odds((embed(new) @ self._videos.T).amax(1))
            self._known |= {(text, are_words): own for text, own in zip(new, odds, strict=True)}
        return [self._known[text, are_words] for text in texts]

    @cached_property
    def _encoder(self) -> ImageTextEncoder:
        self._view.control.checkpoint("checking", 0, 1)
        runtime = self._view.runtime
        loading = start_loading(self._name, runtime.device, runtime.local_files_only)
        return runtime.wait_for(loading, self._view.control)

    @cached_property
    def _videos(self) -> Tensor:
        return torch.stack([self._embed(video) for video in self._view.videos])

    def _embed(self, video: EncodedVideo) -> Tensor:
        key = "pictures", self._name, video.digest
        embedding: Tensor | None = self._view.cache.get(key)
        if embedding is None:
            embedding = normalize(self._encoder.pictures(list(video.thumbnails)).mean(0), dim=0)
            self._view.cache.put(key, embedding)
        return embedding
