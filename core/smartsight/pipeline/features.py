"""What the cache keeps of a video or image once the vision encoder has seen it.

Features are kept by time step, so that two choices of frames share the steps that they have in
common.
"""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from smartsight.base.cache import CallCache
from smartsight.models.family import Layout
from smartsight.runtime.prefill import Features
from smartsight.scoring import Motion


@dataclass(frozen=True)
class Encoded:
    """An image, or what a video has in common with one."""

    digest: str
    layout: Layout
    step_keys: tuple[str, ...]  # where the cache has each time step's features; an image has one

    @property
    def nbytes(self) -> int:
        return len(self.layout.text) + sum(map(len, self.step_keys))


@dataclass(frozen=True)
class EncodedVideo(Encoded):
    motion: Future[Motion]  # solved on the host while the device prefills
    thumbnails: NDArray[np.uint8]  # for the image-text encoder
    is_featureless: bool
    previews: tuple[str, ...]  # by time step, for the report

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.thumbnails.nbytes + sum(map(len, self.previews))


def cached(cache: CallCache, digest: str) -> Encoded | None:
    """None unless every step is there. What is found stays at hand for the rest of the call."""
    encoded: Encoded | None = cache.get(("encoded", digest))
    if encoded and all(cache.get(key) is not None for key in encoded.step_keys):
        return encoded
    return None


def store(cache: CallCache, encoded: Encoded) -> None:
    """Put it in the cache, or mark it as the last thing to evict."""
    for key in encoded.step_keys:
        cache.put(key, cache.get(key))
    cache.put(("encoded", encoded.digest), encoded)


def joined(cache: CallCache, step_keys: tuple[str, ...]) -> Tensor:
    return torch.cat([cache.get(key) for key in step_keys])


def for_prefill(cache: CallCache, encoded: Encoded) -> Features:
    return Features(encoded.digest, joined(cache, encoded.step_keys))
