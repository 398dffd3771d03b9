"""Where DINOv2 looks in a frame, for DINO-HEAL."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool3d
from transformers import AutoImageProcessor, AutoModel

from smartsight.models.hub import for_weights, load_from_hub, one_load_at_a_time
from smartsight.models.loading import canonical_name, naming_errors

_SIDE = 224


def saliency_of(frames: NDArray[np.uint8], shape: tuple[int, int, int], name: str) -> Tensor:
    """The last layer's attention from its class token, as standard scores in each time step.

    `shape` is the video model's: time steps, rows and columns.
    """
    network, processor = _loaded(canonical_name(name))
    # The whole frame, since a crop would not line up with the video model's patches.
    sizing = {"size": {"height": _SIDE, "width": _SIDE}, "do_center_crop": False}
    inputs = processor(
        list(frames), input_data_format="channels_last", return_tensors="pt", **sizing
    )
    side = _SIDE // network.config.patch_size
    with torch.inference_mode():
        attention = network(**inputs, output_attentions=True).attentions[-1]
    maps = attention[:, :, 0, -side * side :].mean(1).view(1, -1, side, side)
    pooled = adaptive_avg_pool3d(maps, shape)[0].flatten(1)
    return (pooled - pooled.mean(1, keepdim=True)) / (pooled.std(1, keepdim=True) + 1e-9)


@cache
def _loaded(name: str) -> tuple[Any, Any]:
    with one_load_at_a_time.held():
        return load_from_hub(name, {"trust_remote_code": False}, partial(_load, name))


def _load(name: str, hub: dict[str, Any]) -> tuple[Any, Any]:
    with naming_errors(name):
        options = {"dtype": torch.float32, "attn_implementation": "eager", **for_weights(hub)}
        network = AutoModel.from_pretrained(name, **options)
        return network.eval(), AutoImageProcessor.from_pretrained(name, **hub)
