"""Whether a model fits a device, from its config alone, and what would if it does not."""

import copy
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForImageTextToText

from smartsight.errors import OutOfMemoryError
from smartsight.models.family import Family
from smartsight.runtime.backends import BACKENDS, Backend

_BYTES_IN_4BIT = 0.53  # for each weight, with its block's scale
_COPIES_OF_A_PROMPT = 2  # the cache's, and the decode step's
_SPARE = 1.15  # a model is recommended only with this much room for its work
_USUAL_CACHE_BYTES = 2**30
_CACHED_VIDEOS = 4


class Size(NamedTuple):
    weights: float
    quantizable: float  # of those: the language model's matrices

    def nbytes(self, dtype: torch.dtype, in_4bit: bool) -> float:
        packed = self.quantizable if in_4bit else 0
        return (self.weights - packed) * dtype.itemsize + packed * _BYTES_IN_4BIT


# The strongest first. The paper measured the three Qwen models.
RECOMMENDED = {
    "Qwen/Qwen2.5-VL-32B-Instruct": Size(33.5e9, 31.2e9),
    "Qwen/Qwen2.5-VL-7B-Instruct": Size(8.29e9, 6.53e9),
    "Qwen/Qwen2.5-VL-3B-Instruct": Size(3.75e9, 2.77e9),
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": Size(0.507e9, 0.315e9),
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": Size(0.256e9, 0.106e9),
}


def skeleton_of(config: Any) -> Any:
    """The model with no memory behind its weights."""
    with torch.device("meta"):
        return AutoModelForImageTextToText.from_config(copy.deepcopy(config))


def size_of(skeleton: Any) -> Size:
    matrices = (m.weight for m in skeleton.get_decoder().modules() if type(m) is torch.nn.Linear)
    return Size(skeleton.num_parameters(), sum(matrix.numel() for matrix in matrices))


def prompt_bytes(config: Any, family: Family, dtype: torch.dtype) -> int:
    """About the keys and values of one video, at the family's default number of frames."""
    text = config.get_text_config()
    layer_types = getattr(text, "layer_types", None)
    layers = layer_types.count("full_attention") if layer_types else text.num_hidden_layers
    head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    token_bytes = 2 * layers * text.num_key_value_heads * head * dtype.itemsize
    return int(token_bytes * family.num_frames * family.frame_tokens)


def check_fits(
    name: str,
    skeleton: Any,
    family: Family,
    device: torch.device,
    dtype: torch.dtype,
    in_4bit: bool,
) -> None:
    free = BACKENDS[device.type].free_bytes(device)
    size = size_of(skeleton)
    working = _COPIES_OF_A_PROMPT * prompt_bytes(skeleton.config, family, dtype)
    if (needed := size.nbytes(dtype, in_4bit) + working) <= free:
        return
    remedies = []
    if not in_4bit and (packed := size.nbytes(dtype, True) + working) <= free:
        remedies.append(f'quantize="4bit" needs {packed / 1e9:.1f} GB')
    if best := best_that_fits(device, dtype):
        remedies.append(f"{best} would fit")
    raise OutOfMemoryError(
        f"{name!r} needs about {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB free. "
        f"{'; '.join(remedies) or 'Free some, or choose another device'}."
    )


def best_that_fits(device: torch.device, dtype: torch.dtype) -> str | None:
    """A model's name, with the option that it needs, if any. 4 bits are slow off a GPU."""
    free = BACKENDS[device.type].free_bytes(device)
    for name, size in RECOMMENDED.items():
        if _SPARE * size.nbytes(dtype, False) <= free:
            return name
        if device.type == "cuda" and _SPARE * size.nbytes(dtype, True) <= free:
            return f'{name} with quantize="4bit"'
    return None


def default_cache_bytes(
    config: Any, family: Family, device: torch.device, dtype: torch.dtype
) -> int:
    """Room for a few videos, in at most half of the memory that the loaded model has left free."""
    wanted = max(_CACHED_VIDEOS * prompt_bytes(config, family, dtype), _USUAL_CACHE_BYTES)
    return min(wanted, BACKENDS.get(device.type, Backend).free_bytes(device) // 2)
