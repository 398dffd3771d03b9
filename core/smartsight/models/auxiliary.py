"""Loading and sharing the image-text encoder and the speech model."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from smartsight.base.threads import in_background
from smartsight.models.image_text import ImageTextEncoder, load_encoder
from smartsight.options import DEFAULT_ENCODER, IndexOptions
from smartsight.runtime.backends import Rounding, choose_device

if TYPE_CHECKING:
    from smartsight.models.speech import Transcriber

T = TypeVar("T")

_loads: WeakValueDictionary[tuple[object, ...], Future[Any]] = WeakValueDictionary()
_starting = threading.Lock()


class AuxiliaryModels:
    """Each model loads on first use, once for all who use it, and is freed with its last holder."""

    def __init__(
        self, device: str | None, local_files_only: bool, rounding: Rounding = Rounding.INT8_ENCODER
    ) -> None:
        self._device = device
        self._rounding = rounding
        self._local_files_only = local_files_only
        self._held: dict[tuple[object, ...], Future[Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return AuxiliaryModels, (self._device, self._local_files_only, self._rounding)

    def encoder(self, name: str) -> Future[ImageTextEncoder]:
        """Load the encoder in the background, so that a caller can stop waiting for it."""
        return self._start(load_encoder, name, self._rounding)

    def transcriber(self, name: str) -> "Future[Transcriber]":
        from smartsight.models.speech import load_transcriber  # Whisper takes seconds to import

        return self._start(load_transcriber, name)

    def release(self) -> None:
        self._held.clear()

    def _start(self, load: Callable[..., T], name: str, *others: object) -> Future[T]:
        arguments = name, choose_device(self._device), self._local_files_only, *others
        key = load, *arguments
        with _starting:
            future = _loads.get(key)
            if future is None or (future.done() and future.exception()):
                future = _loads[key] = in_background(lambda: load(*arguments))
            self._held[key] = future
        return future


class IndexModels:
    """The encoder and the speech model that a set of `IndexOptions` names."""

    def __init__(self, options: IndexOptions) -> None:
        self._options = options
        self._models = AuxiliaryModels(options.device, options.local_files_only)

    def encoder(self) -> ImageTextEncoder:
        return self._models.encoder(self._options.encoder or DEFAULT_ENCODER).result()

    def transcriber(self, name: str) -> "Transcriber":
        return self._models.transcriber(name).result()

    def release(self) -> None:
        self._models.release()
