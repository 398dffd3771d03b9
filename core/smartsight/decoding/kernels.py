"""Faster stand-ins for a model's layers."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

# Half the gap between the smallest half-precision numbers: less than this is lost in any case.
_HALF_UNDERFLOW = 2.0**-25


class HalfLinear(nn.Module):
    """Weights packed in half precision, arithmetic in float32."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.quantized.linear_dynamic_fp16(x, self._packed)
        return output


def install(network: Any, quantize: str | None) -> None:
    if network.device.type != "cpu" or network.dtype != torch.float32:
        return
    language = {*network.get_decoder().modules(), network.get_output_embeddings()}

    def replace(name: str) -> None:
        linear = network.get_submodule(name)
        if (linear.weight.half().float() - linear.weight).abs().max() <= _HALF_UNDERFLOW:
            network.set_submodule(name, HalfLinear(linear))

    names = [n for n, m in network.named_modules() if type(m) is nn.Linear and m in language]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(replace, names))
