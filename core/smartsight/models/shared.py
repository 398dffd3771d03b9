"""A video model that is ready to decode, shared by every engine that names it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Self
from weakref import WeakValueDictionary

import torch
from llguidance import LLTokenizer

from smartsight.base.cache import ByteCache
from smartsight.base.control import Control
from smartsight.errors import InputError
from smartsight.models import capacity, loading
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.models.hub import one_load_at_a_time
from smartsight.models.model import VideoModel
from smartsight.models.rounding import rounding_for
from smartsight.options import LoadOptions
from smartsight.runtime import attention, recurrent
from smartsight.runtime.backends import (
    BACKENDS,
    Backend,
    Rounding,
    backend_for,
    choose_device,
    choose_dtype,
)
from smartsight.runtime.decoder import Decoder
from smartsight.runtime.turns import Turns

_loaded: WeakValueDictionary[tuple[object, ...], SharedModel] = WeakValueDictionary()


class SharedModel:
    """A model with its decoder and caches. It is freed once no engine or call holds it."""

    def __init__(
        self, model: VideoModel, decoder: Decoder, options: LoadOptions, rounding: Rounding
    ) -> None:
        self.model = model
        self.decoder = decoder
        self.backend = decoder.backend
        self.quantize = options.quantize
        self.is_exact = rounding is Rounding.NONE
        self.auxiliary = AuxiliaryModels(str(model.device), options.local_files_only, rounding)
        parts = model.network.config, model.family, model.device, model.dtype
        self._default_cache_bytes = capacity.default_cache_bytes(*parts)
        self._caches: WeakValueDictionary[int, ByteCache] = WeakValueDictionary()

    @cached_property
    def grammar_tokenizer(self) -> LLTokenizer:
        tokenizer = self.model.processor.tokenizer.backend_tokenizer.to_str()
        return LLTokenizer(tokenizer, self.decoder.config.vocab_size, self.model.stop_token_ids)

    def cache(self, limit_bytes: int | None) -> ByteCache:
        """Engines with the same limit share one cache."""
        limit_bytes = self._default_cache_bytes if limit_bytes is None else limit_bytes
        return self._caches.setdefault(limit_bytes, ByteCache(limit_bytes))

    def drop_caches(self) -> None:
        for cache in list(self._caches.values()):
            cache.clear()
        self.decoder.workspaces.clear()


class ModelLock:
    """A call's use of the model and its tokenizer, for the length of a `with` block.

    Other calls run only where this one gives way; see `runtime/turns.py`.
    """

    def __init__(self, shared: SharedModel, control: Control) -> None:
        self._shared = shared
        self._control = control
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._take(is_resuming=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Let other calls have the model while this one waits for its reader or a download."""
        self._held.close()
        yield
        self._take(is_resuming=True)

    def _take(self, is_resuming: bool) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._shared.decoder.turns.taken(self._control, is_resuming))
            stack.enter_context(self._shared.backend.active())
            self._held = stack.pop_all()


def share(
    model: str | os.PathLike[str] | torch.nn.Module | SharedModel,
    processor: Any,
    options: LoadOptions,
) -> SharedModel:
    """Load a model unless it is loaded already, or take over a copy of the caller's."""
    if isinstance(model, SharedModel):
        return model
    if isinstance(model, torch.nn.Module):
        if processor is None or options.device or options.dtype or options.quantize == "4bit":
            raise InputError(
                "With a loaded model, pass its processor, and no device, dtype or 4bit."
            )
        return _prepare(loading.adopt(model, processor), options, is_borrowed=True)
    if processor is not None:
        raise InputError("processor goes with a model that is already loaded, not with a name.")
    name = loading.canonical_name(model)
    device = choose_device(options.device)
    dtype = choose_dtype(options.dtype, device)
    others = options.model_dump(exclude={"device", "cache_bytes", "token"}).values()
    key = name, loading.last_changed(name), BACKENDS[device.type], device, *others
    with one_load_at_a_time.held():
        if (shared := _loaded.get(key)) is None:
            shared = _prepare(loading.load(name, device, dtype, options), options)
            _loaded[key] = shared
        return shared


def on_the_portable_backend(name: str, device: torch.device) -> SharedModel:
    """In float32, with none of the device's own code. `SmartSight` takes it as its model."""
    options = LoadOptions(dtype="float32")
    with one_load_at_a_time.held():
        model = loading.load(name, device, torch.float32, options)
    return _prepare(model, options, backend=Backend(device, torch.float32, is_stock=True))


def _prepare(
    model: VideoModel,
    options: LoadOptions,
    is_borrowed: bool = False,
    backend: Backend | None = None,
) -> SharedModel:
    backend = backend or backend_for(model.device, model.dtype, model.is_stock)
    if options.quantize == "int8" and not model.is_stock:
        raise InputError("quantize needs a model without adapters, hooks or quantised layers.")
    if options.quantize == "int8" and not backend.runs_int8():
        raise InputError(
            f"Bad option quantize={options.quantize!r}: it needs float32 on an x86 CPU."
        )
    attention.install(model.network)
    recurrent_shape = recurrent.install(model.network.get_decoder())
    # Which experts run depends on the tokens, so a record of one step would not fit the next.
    backend.captures_steps &= not model.family.has_experts
    rounding = Rounding.NONE
    if model.is_stock:
        rounding = rounding_for(model, options, is_borrowed)
        backend.optimize(model.network, rounding, is_borrowed)
    decoder = Decoder(
        model.network,
        model.text_config,
        backend,
        model.family.decoder_inputs,
        tuple(model.stop_token_ids),
        model.repetition_penalty,
        Turns(backend.calls_at_once),
        recurrent_shape,
    )
    return SharedModel(model, decoder, options, rounding)
