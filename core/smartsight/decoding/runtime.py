"""A model made ready to decode, shared by every engine that names it."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import torch
from llguidance import LLTokenizer

from smartsight.cache import ByteCache
from smartsight.control import Control
from smartsight.decoding import attention, grammar, kernels
from smartsight.decoding.tuning import tuning_for
from smartsight.decoding.workspace import Workspaces
from smartsight.errors import InputError, ModelError
from smartsight.models import loading
from smartsight.models.model import VideoModel
from smartsight.options import LoadOptions
from smartsight.threads import Lock, result_of

T = TypeVar("T")


class Runtime:
    def __init__(self, model: VideoModel, options: LoadOptions) -> None:
        self.model, self.quantize = model, options.quantize
        self.local_files_only = options.local_files_only
        self.device, self.dtype = model.device, model.dtype
        self.tuning = tuning_for(self.device, model.is_stock)
        self.workspaces = Workspaces(model.network, self.tuning)
        self._lock = Lock()
        self._process = os.getpid()
        self._caches: WeakValueDictionary[int, ByteCache] = WeakValueDictionary()
        attention.install(model.network)
        if model.is_stock:
            kernels.install(model.network, self.quantize)
        elif self.quantize:
            raise InputError("quantize needs a model without adapters, hooks or quantised layers.")

    @cached_property
    def grammar_tokenizer(self) -> LLTokenizer:
        return grammar.tokenizer_for(self.model)

    def cache(self, limit_bytes: int) -> ByteCache:
        """Engines with the same limit share one cache."""
        return self._caches.setdefault(limit_bytes, ByteCache(limit_bytes))

    def drop_caches(self) -> None:
        for cache in list(self._caches.values()):
            cache.clear()
        self.workspaces.clear()

    @contextmanager
    def exclusive(self, control: Control) -> Iterator[None]:
        """Sole use of the model and its tokenizer. Never yield to a caller from inside."""
        gpu = self.device.index if self.device.type == "cuda" else -1
        if gpu >= 0 and self._process != os.getpid():
            raise ModelError("CUDA cannot be used after a fork. Start the process with 'spawn'.")
        with self._lock.held(control), torch.inference_mode(), torch.cuda.device(gpu):
            yield

    def wait_for(self, future: Future[T], control: Control) -> T:
        """For a call inside `exclusive`. Other calls have the model while this one waits."""
        if not future.done():
            with self._lock.set_aside(control):
                result_of(future, control)
        return future.result()


_loaded: WeakValueDictionary[tuple[object, ...], Runtime] = WeakValueDictionary()
_loading = threading.Lock()


def runtime_for(
    model: str | os.PathLike[str] | torch.nn.Module, processor: Any, options: LoadOptions
) -> Runtime:
    if isinstance(model, torch.nn.Module):
        if processor is None or options.device or options.dtype:
            raise InputError(
                "With a model that is already loaded, pass its processor, and no device or dtype."
            )
        return Runtime(loading.adopt(model, processor), options)
    if processor is not None:
        raise InputError("processor goes with a model that is already loaded, not with a name.")
    name, device = loading.canonical_name(model), loading.choose_device(options.device)
    dtype = loading.choose_dtype(options.dtype, device)
    key = (
        name,
        loading.last_changed(name),
        device,
        dtype,
        options.quantize,
        options.revision,
        options.trust_remote_code,
        options.local_files_only,
    )
    with _loading:
        if (runtime := _loaded.get(key)) is None:
            loaded = loading.load(name, device, dtype, options.for_hub())
            runtime = _loaded[key] = Runtime(loaded, options)
        return runtime
