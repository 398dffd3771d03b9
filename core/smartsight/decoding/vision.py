"""Videos and images become embeddings, once."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from smartsight.cache import CallCache
from smartsight.control import Control
from smartsight.decoding.cores import map_on_cores
from smartsight.decoding.runtime import Runtime
from smartsight.errors import ModelError
from smartsight.models.family import Inputs, Layout
from smartsight.models.layout import lay_out_image, lay_out_video
from smartsight.scoring import Motion, measure_motion
from smartsight.video import Frames, Image, Video, image

LONGEST_SIDE = 1920  # no family looks at more, and 4K frames would take four times the memory


@dataclass(frozen=True)
class Encoded:
    digest: str  # of the pixels that the model was shown
    layout: Layout
    features: Tensor  # [slots, D], or wider; see `Family.decoder_inputs`

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + len(self.layout.text)


@dataclass(frozen=True)
class EncodedVideo(Encoded):
    motion: Future[Motion]  # solved on the host while the device prefills
    thumbnails: NDArray[np.uint8]  # for a second opinion
    featureless: bool
    previews: tuple[str, ...]  # by time step, for the report

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.thumbnails.nbytes + sum(map(len, self.previews))


@dataclass(frozen=True)
class _KnownDigest:
    """Spares decoding a file again only to learn that its frames are the same."""

    digest: str
    nbytes: int = 1024


class Pending(ABC):
    """A video or image on its way to `Encoded`. Each stage is skipped if the cache has the result.

    Construction reads the pixels and needs no lock; `layout` and `encode` use the model.
    """

    digest: str

    def __init__(self, cache: CallCache, control: Control) -> None:
        self._cache, self._control = cache, control
        self._laid_out: tuple[Layout, Inputs] | None = None

    def layout(self, runtime: Runtime) -> Layout:
        encoded = self._cached()
        return encoded.layout if encoded else self._process(runtime)[0]

    def encode(self, runtime: Runtime) -> Encoded:
        if not (encoded := self._cached()):
            layout, inputs = self._process(runtime)
            encoded = self._encode(runtime, layout, _for_model(inputs, runtime))
        self._cache.put(feature_key(self.digest), encoded)
        self._laid_out = None
        return encoded

    def _cached(self) -> Encoded | None:
        encoded: Encoded | None = self._cache.get(feature_key(self.digest))
        return encoded

    def _process(self, runtime: Runtime) -> tuple[Layout, Inputs]:
        self._laid_out = self._laid_out or self._lay_out(runtime)
        return self._laid_out

    @abstractmethod
    def _lay_out(self, runtime: Runtime) -> tuple[Layout, Inputs]: ...

    @abstractmethod
    def _encode(self, runtime: Runtime, layout: Layout, inputs: Inputs) -> Encoded: ...


class PendingImage(Pending):
    def __init__(self, source: Image, cache: CallCache, control: Control) -> None:
        super().__init__(cache, control)
        self._pixels = source.pixels
        self.digest = image.digest(self._pixels)

    def _lay_out(self, runtime: Runtime) -> tuple[Layout, Inputs]:
        return lay_out_image(runtime.model, self._pixels)

    def _encode(self, runtime: Runtime, layout: Layout, inputs: Inputs) -> Encoded:
        self._control.checkpoint("encoding", 0, 1)
        features = runtime.model.family.encode_image(runtime.model.network, inputs)
        return Encoded(self.digest, layout, _checked(features, layout, runtime))


class PendingVideo(Pending):
    def __init__(
        self, video: Video, num_frames: int, phase: float, cache: CallCache, control: Control
    ) -> None:
        super().__init__(cache, control)
        fingerprint = video.fingerprint()
        known = cache.get(("file", fingerprint, num_frames, phase)) if fingerprint else None
        self._frames: Frames | None = None
        if known and cache.get(feature_key(known.digest)):
            self.digest = known.digest
            return
        self._frames = video.sample(num_frames, control, phase, LONGEST_SIDE)
        self.digest = self._frames.digest()
        if fingerprint and fingerprint == video.fingerprint():
            cache.put(("file", fingerprint, num_frames, phase), _KnownDigest(self.digest))

    def encode(self, runtime: Runtime) -> Encoded:
        encoded = super().encode(runtime)
        self._frames = None
        return encoded

    def _lay_out(self, runtime: Runtime) -> tuple[Layout, Inputs]:
        assert self._frames, "the call's cache keeps whatever it once found"
        return lay_out_video(runtime.model, self._frames)

    def _encode(self, runtime: Runtime, layout: Layout, inputs: Inputs) -> Encoded:
        model, batch = runtime.model, runtime.tuning.encoder_steps
        batches = [range(layout.steps)[at : at + batch] for at in range(0, layout.steps, batch)]
        # A hook that loads a layer's weights for each call is not safe across threads.
        spread = map_on_cores if runtime.device.type == "cpu" and model.is_stock else map
        parts = []
        self._control.checkpoint("encoding", 0, layout.steps)
        for part in spread(partial(model.family.encode, model.network, inputs), batches):
            parts.append(part)
            self._control.checkpoint("encoding", batches[len(parts) - 1].stop, layout.steps)
        features = _checked(torch.cat(parts), layout, runtime)
        patches = features[:, : model.text_config.hidden_size].cpu()[layout.patches]
        solver = ThreadPoolExecutor(1, "smartsight-segments")
        motion = solver.submit(measure_motion, patches.float().numpy(), layout.grid)
        solver.shutdown(wait=False)
        assert self._frames
        seen = self._frames.thumbnails(), self._frames.are_featureless()
        previews = tuple(map(self._frames.preview, layout.times_s))
        return EncodedVideo(self.digest, layout, features, motion, *seen, previews)


def feature_key(digest: str) -> Hashable:
    return "features", digest


def _for_model(inputs: Inputs, runtime: Runtime) -> Inputs:
    return {
        name: value.to(runtime.device, runtime.dtype if value.is_floating_point() else None)
        for name, value in inputs.items()
        if isinstance(value, Tensor)
    }


def _checked(features: Tensor, layout: Layout, runtime: Runtime) -> Tensor:
    if len(features) != layout.slots:
        raise ModelError(
            f"The vision encoder gave {len(features)} embeddings for {layout.slots} tokens."
        )
    if not features.isfinite().all():
        raise ModelError("The vision encoder gave values that are not finite.")
    return features.to(runtime.device, runtime.dtype)
