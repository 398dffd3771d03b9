"""From a hub id, a folder or a caller's own model to a `VideoModel`."""

import copy
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    BitsAndBytesConfig,
    PreTrainedConfig,
)

from smartsight.base.files import user_path
from smartsight.errors import InputError, LoadError, ModelError, OutOfMemoryError, SmartSightError
from smartsight.models import capacity
from smartsight.models.hub import for_weights, load_from_hub, reachable_or_cached
from smartsight.models.model import VideoModel, context_tokens
from smartsight.models.support import family_named, family_of, refuse
from smartsight.options import LoadOptions
from smartsight.runtime.backends import BACKENDS


def load(name: str, device: torch.device, dtype: torch.dtype, options: LoadOptions) -> VideoModel:
    in_4bit = options.quantize == "4bit"
    if in_4bit and not all(map(find_spec, ("bitsandbytes", "accelerate"))):
        raise InputError("Bad option quantize='4bit': install smartsight-integrations[4bit].")
    return load_from_hub(name, options.for_hub(), partial(_load, name, device, dtype, in_4bit))


def _load(
    name: str, device: torch.device, dtype: torch.dtype, in_4bit: bool, hub: dict[str, Any]
) -> VideoModel:
    config = _config(name, hub)
    family = family_of(config, name)
    with naming_errors(name):
        packing = {}
        # The config of a checkpoint that was saved quantised does not tell its size.
        if not getattr(config, "quantization_config", None):
            skeleton = capacity.skeleton_of(config)
            capacity.check_fits(name, skeleton, family, device, dtype, in_4bit)
            packing = _in_4bit(skeleton, device, dtype) if in_4bit else {}
        processor = family.load_processor(name, hub)
        loaded: Any = AutoModelForImageTextToText.from_pretrained(
            name, dtype=dtype, output_loading_info=True, **packing, **for_weights(hub)
        )
    network, report = loaded
    # transformers fills missing weights at random, and only warns.
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{name!r} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return VideoModel(on_device(network, device), processor, family)


def _in_4bit(skeleton: Any, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    """Only the language model's layers, which are most of the weights and lose the least."""
    inside = set(skeleton.get_decoder().modules())
    layers = skeleton.named_modules()
    kept = [name for name, m in layers if isinstance(m, torch.nn.Linear) and m not in inside]
    packing = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=kept,
    )
    return {"quantization_config": packing, "device_map": {"": device}}


def on_device(network: Any, device: torch.device) -> Any:
    """Move a loaded model to its device, ready for inference."""
    with suppress(torch.OutOfMemoryError):
        return network.to(device).eval()
    # The error's traceback holds the model, so what was moved has to leave the device.
    network.cpu()
    BACKENDS[device.type](device, network.dtype, is_stock=True).release_memory()
    raise OutOfMemoryError(
        f"The {network.get_memory_footprint() / 1e9:.1f} GB of {network.name_or_path!r} in "
        f"{network.dtype} do not fit in the free memory of {device}. Free some, use a smaller "
        "model, or set device='cpu'."
    )


def adopt(network: Any, processor: Any) -> VideoModel:
    """Copy the modules and config but not the weights, so that the caller's model is unchanged."""
    name = type(network).__name__
    if any(config.is_prompt_learning for config in getattr(network, "peft_config", {}).values()):
        refuse(name, "has an adapter that adds tokens to the prompt")
    if hasattr(network, "get_base_model"):  # PEFT's wrapper; LoRA's layers are inside the model
        network = network.get_base_model()
    family = family_of(network.config, name)
    hooks = [getattr(module, "_hf_hook", None) for module in network.modules()]
    offloaded = (getattr(hook, "weights_map", None) for hook in hooks)
    weights = chain(network.parameters(), network.buffers(), offloaded)
    shared = {id(weight): weight for weight in weights}
    network = copy.deepcopy(network, shared).eval()
    # On a GPU, transformers puts kernels from the hub in its layers by default. They would pass
    # for the user's own changes, and cost the model its fused layers and its graphs.
    has_kernels = any(hasattr(module, "_kernel_repo") for module in network.modules())
    if has_kernels and hasattr(network, "reset_kernels"):
        network.reset_kernels()
    return VideoModel(network, copy.deepcopy(processor), family)


def canonical_name(model: str | os.PathLike[str]) -> str:
    """Return a folder's absolute path, or a hub id unchanged."""
    folder = user_path(model)
    return str(folder.resolve()) if folder.is_dir() else os.fspath(model)


def last_changed(name: str) -> int:
    """When a folder's weights were written, so that a model trained again is loaded again."""
    weights = [f for ending in ("*.safetensors", "*.bin") for f in Path(name).glob(ending)]
    return max((file.stat().st_mtime_ns for file in weights), default=0)


@cache
def context_tokens_of(name: str, **hub: Any) -> int:
    """Read a model's context length from its config, without loading the weights."""
    name = canonical_name(name)
    try:  # a saved copy spares a request, which takes long to fail without a network
        config = _config(name, hub | {"local_files_only": True})
    except ModelError:
        config = _config(name, reachable_or_cached(name, hub))
    return context_tokens(config.get_text_config())


def _config(name: str, hub: Mapping[str, Any]) -> Any:
    with naming_errors(name):
        # As plain JSON first: transformers cannot build the config of a type that it does not know.
        fields, _ = PreTrainedConfig.get_config_dict(name, **hub)
        if not fields:
            raise OSError("it has no config.json")
        family_named(fields.get("model_type"), name)
        return AutoConfig.from_pretrained(name, **hub)


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except SmartSightError, Warning:
        raise
    except Exception as error:  # the hub's transports have errors of their own, with no common base
        raise LoadError(f"Cannot load model {name!r}: {str(error) or repr(error)}") from error


@contextmanager
def without_warnings(*logger_names: str) -> Iterator[None]:
    """Silence these loggers' warnings, for those that a user can do nothing about."""

    def keep(record: logging.LogRecord) -> bool:
        return record.levelno > logging.WARNING

    with ExitStack() as stack:
        for logger in map(logging.getLogger, logger_names):
            logger.addFilter(keep)
            stack.callback(logger.removeFilter, keep)
        yield
