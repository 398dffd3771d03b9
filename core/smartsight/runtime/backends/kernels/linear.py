"""Matrix products on weights that are packed once, in the layout that the CPU's kernels read.

A decode step is bound by reading the weights, so its time follows their size. The operators are
not a stable API, so each kind of layer is tried before it is used.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Pack = Callable[[Tensor, Tensor | None], nn.Module]  # from a weight and a bias

# Half the gap between the smallest half-precision numbers. Weights trained in bfloat16 or
# float16 lose no more than this when they are packed.
_HALF_UNDERFLOW = 2.0**-25
# Searching a packed weight for `__torch_function__` takes longer than the rest of a small call.
_no_overrides = torch._C.DisableTorchFunction


class Joined(nn.Module):
    """Layers that read the same input, with their outputs side by side. They pack as one."""

    def __init__(self, *parts: nn.Module) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part(x) for part in self.parts], dim=-1)


class Float32Linear(nn.Module):
    """oneDNN's product. On AMD's CPUs it is up to twice as fast as PyTorch's own, from MKL."""

    dtype = torch.float32

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(self.dtype), 64)
        self._bias = None if bias is None else bias.detach().to(self.dtype, copy=True)
        self._product = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self._product(x.to(self.dtype), self._packed, self._bias, "none", [], "")
        return output.to(x.dtype)


class Bfloat16Linear(Float32Linear):
    """Inputs and outputs are rounded to bfloat16, and sums are kept in float32."""

    dtype = torch.bfloat16


class HalfLinear(nn.Module):
    """Weights in half precision, arithmetic in float32. It is exact if `fits_half`."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        self._product = torch.ops.quantized.linear_dynamic_fp16.default

    def forward(self, x: Tensor) -> Tensor:
        with _no_overrides():
            output: Tensor = self._product(x, self._packed)
        return output


@cache
def works(pack: Pack) -> bool:
    """Whether this PyTorch and CPU run that kind of layer, and get a product right with it."""
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        for shape in ((3, 64), (32, 64), (32,))
    )
    wanted = linear(x, weight, bias)
    try:
        return bool((pack(weight, bias)(x) - wanted).norm() < 0.05 * wanted.norm())
    except RuntimeError, AttributeError, TypeError:
        return False


def fits_half(weight: Tensor) -> bool:
    return all((rows.half() - rows).abs_().max() <= _HALF_UNDERFLOW for rows in weight.split(256))


def is_plain(module: nn.Module) -> bool:
    return all(type(part) is nn.Linear for part in _parts(module))


def weight_and_bias(module: nn.Module) -> tuple[Tensor, Tensor | None]:
    parts = [part for part in _parts(module) if isinstance(part, nn.Linear)]
    if len(parts) == 1:
        return parts[0].weight.detach(), parts[0].bias
    weight = torch.cat([part.weight.detach() for part in parts])
    return weight, None if parts[0].bias is None else torch.cat([part.bias for part in parts])


def as_one_layer(joined: Joined) -> nn.Linear:
    weight, bias = weight_and_bias(joined)
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach())
    return layer


def _parts(module: nn.Module) -> list[nn.Module]:
    return list(module.parts) if isinstance(module, Joined) else [module]
