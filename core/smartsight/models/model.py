"""A loaded model, and what its checkpoint says about decoding."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from smartsight.models.family import Family


@dataclass(frozen=True)
class VideoModel:
    """A model that the engine may alter, with its processor and family."""

    network: Any
    processor: Any
    family: Family

    def __post_init__(self) -> None:
        # Read now, before the engine replaces any layer.
        _ = self.fingerprint, self.is_stock, self.device, self.dtype

    @property
    def text_config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def slot_token_ids(self) -> list[int]:
        """The ids that stand in for embeddings from the vision encoder."""
        names = {self.family.token_id_name}
        if self.family.takes_images:
            names.add("image_token_id")
        return [int(getattr(self.network.config, name)) for name in names]

    def frame_count(self, num_frames: int | None) -> int:
        return num_frames or self.family.num_frames

    @property
    def context_tokens(self) -> int:
        return context_tokens(self.text_config)

    @property
    def stop_token_ids(self) -> list[int]:
        ids = self.network.generation_config.eos_token_id
        ids = self.processor.tokenizer.eos_token_id if ids is None else ids
        return [ids] if isinstance(ids, int) else list(ids or ())

    @property
    def stop_strings(self) -> tuple[str, ...]:
        strings = self.network.generation_config.stop_strings or ()
        return (strings,) if isinstance(strings, str) else tuple(strings)

    @property
    def repetition_penalty(self) -> float:
        return float(self.network.generation_config.repetition_penalty or 1)

    @cached_property
    def device(self) -> torch.device:
        """Where the language model starts. `device_map` may have put the rest elsewhere."""
        embeddings = self.network.get_input_embeddings()
        hook = getattr(embeddings, "_hf_hook", None)
        running_on = getattr(hook, "execution_device", None)
        return torch.device(embeddings.weight.device if running_on is None else running_on)

    @cached_property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.network.get_input_embeddings().weight.dtype
        return dtype

    @cached_property
    def is_stock(self) -> bool:
        """False with adapters, quantised layers or hooks, which faster stand-ins would bypass."""
        weights = list(self.network.parameters())
        return (
            all(map(_is_stock_module, self.network.modules()))
            and all(type(weight) is torch.nn.Parameter for weight in weights)
            and len({weight.device for weight in weights}) == 1
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.network)


def fingerprint_of(network: torch.nn.Module) -> str:
    """Hash a few values of every weight, rounded so that every dtype gives the same hash."""
    samples = (
        weight.detach().flatten()[:16].bfloat16().half().cpu().numpy().tobytes()
        if type(weight) is torch.nn.Parameter and not weight.is_meta
        else repr(tuple(weight.shape)).encode()
        for weight in network.parameters()
    )
    return hashlib.sha256(b"".join(sorted(samples))).hexdigest()[:16]


def context_tokens(text_config: Any) -> int:
    rope = getattr(text_config, "rope_parameters", None) or {}
    # Linear scaling stretches the positions that were trained over that many times the tokens.
    stretch = rope["factor"] if rope.get("rope_type") == "linear" else 1
    return int(text_config.max_position_embeddings * stretch)


def _is_stock_module(module: torch.nn.Module) -> bool:
    hooks = *module._forward_hooks.values(), *module._forward_pre_hooks.values()
    origins = (getattr(thing, "__module__", "") for thing in (type(module), *hooks))
    replaced = "forward" in vars(module)  # by accelerate
    return not replaced and all(o.startswith(("torch.nn.", "transformers.")) for o in origins)
