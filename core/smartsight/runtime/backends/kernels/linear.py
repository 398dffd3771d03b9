"""Matrix products on weights packed for PyTorch's x86 libraries.

A decode step is bound by reading the weights, so its time follows their size.
"""

import math

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from smartsight.errors import ModelError

# Half the gap between the smallest half-precision numbers. Weights trained in bfloat16 or
# float16 lose no more than this when they are packed.
_HALF_UNDERFLOW = 2.0**-25
_OPS = torch.ops.quantized
# Searching a packed weight for `__torch_function__` takes longer than the rest of a small call.
_no_overrides = torch._C.DisableTorchFunction


class Joined(nn.Module):
    """Layers that read the same input, with their outputs side by side. They pack as one."""

    def __init__(self, *parts: nn.Module) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part(x) for part in self.parts], dim=-1)


class HalfLinear(nn.Module):
    """Weights in half precision, arithmetic in float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = _OPS.linear_prepack_fp16(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        with _no_overrides():
            output: Tensor = _OPS.linear_dynamic_fp16(x, self._packed)
        return output


class Int8Linear(nn.Module):
    """For the vision encoder's large batches, on which oneDNN is faster than FBGEMM."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._scales = _int8_scales(weight)
        self._bias = bias
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def forward(self, x: Tensor) -> Tensor:
        low, high = (float(bound) for bound in x.aminmax())
        if not math.isfinite(high - low):
            raise ModelError("The vision encoder gave values that are not finite.")
        scale = (max(high, 0) - min(low, 0)) / 254 or 1.0  # a level to spare for rounding
        zero = round(-min(low, 0) / scale)
        levels = torch.empty(x.shape, dtype=torch.uint8)
        offset = x.new_tensor(zero + 0.5)
        # In blocks that stay in cache, and by way of int32: the direct cast is not vectorised.
        for block, out in zip(x.flatten().split(2**16), levels.view(-1).split(2**16), strict=True):
            out.copy_(torch.add(offset, block, alpha=1 / scale).int())
        weights = self._packed, self._scales, self._zeros, self._bias
        unscaled_float_output: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, scale, zero, *weights, *unscaled_float_output
        )
        return output


class EvenedInt8Linear(nn.Module):
    """For a language model, where a few channels and tokens are so large that one scale for all
    would round the rest to zero. A rotation spreads the channels, and each token has its scale."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        size = math.gcd(weight.shape[1], 16)
        self._rotation = torch.tensor(hadamard(size) / math.sqrt(size), dtype=weight.dtype)
        weight = self._rotate(weight)
        zeros = torch.zeros(len(weight), dtype=torch.long)
        levels = torch.quantize_per_channel(weight, _int8_scales(weight), zeros, 0, torch.qint8)
        self._packed = _OPS.linear_prepack(levels, None)
        self._bias = bias

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotate(x)
        if x.numel() == x.shape[-1]:  # a lone token has its own scale already
            output = self._product(x)
        else:
            scale = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
            output = self._product(x.div_(scale)).mul_(scale)
        return output if self._bias is None else output.add_(self._bias)

    def _product(self, x: Tensor) -> Tensor:
        with _no_overrides():
            output: Tensor = _OPS.linear_dynamic(x, self._packed, False)
        return output

    def _rotate(self, x: Tensor) -> Tensor:
        return x.reshape(-1, len(self._rotation)).mm(self._rotation).view(x.shape)


def can_pack(dtype: torch.dtype) -> bool:
    # These operators are not a stable API; a PyTorch without them runs the plain layers.
    return (
        dtype == torch.float32
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(_OPS, "linear_dynamic_fp16")
    )


def is_plain(module: nn.Module) -> bool:
    return all(type(part) is nn.Linear for part in _parts(module))


def pack_half(module: nn.Module) -> nn.Module:
    """Pack a layer in half precision, unless that would change its weights."""
    weight, bias = _weight_and_bias(module)
    exact = all((rows.half() - rows).abs_().max() <= _HALF_UNDERFLOW for rows in weight.split(256))
    return HalfLinear(weight, bias) if exact else module


def pack_int8(module: nn.Module) -> nn.Module:
    return Int8Linear(*_weight_and_bias(module))


def pack_evened_int8(module: nn.Module) -> nn.Module:
    return EvenedInt8Linear(*_weight_and_bias(module))


def _int8_scales(weight: Tensor) -> Tensor:
    """Weights get seven bits and activations eight: AVX2 overflows if both have eight."""
    return torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-12) / 63


def _parts(module: nn.Module) -> list[nn.Module]:
    return list(module.parts) if isinstance(module, Joined) else [module]


def _weight_and_bias(module: nn.Module) -> tuple[Tensor, Tensor | None]:
    parts = [part for part in _parts(module) if isinstance(part, nn.Linear)]
    if len(parts) == 1:
        return parts[0].weight, parts[0].bias
    weight = torch.cat([part.weight for part in parts])
    return weight, None if parts[0].bias is None else torch.cat([part.bias for part in parts])
