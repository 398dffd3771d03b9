"""Matrix products on weights packed for FBGEMM, PyTorch's x86 library.

A decode step is bound by reading the weights, so its time follows their size.
"""

import math

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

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
    """Seven-bit weights and eight-bit activations: AVX2 overflows if both have eight."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scales = weight.abs().amax(1).double().clamp(min=1e-12) / 63
        zeros = torch.zeros(len(weight), dtype=torch.long)
        quantized = torch.quantize_per_channel(weight, scales, zeros, 0, torch.qint8)
        self._packed = _OPS.linear_prepack(quantized, bias)

    def forward(self, x: Tensor) -> Tensor:
        with _no_overrides():
            output: Tensor = _OPS.linear_dynamic(x, self._packed, False)
        return output


class EvenedInt8Linear(nn.Module):
    """For a language model, where a few channels and tokens are so large that one scale for all
    would round the rest to zero. A rotation spreads the channels, and each token has its scale."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        size = math.gcd(weight.shape[1], 16)
        self._rotation = torch.tensor(hadamard(size) / math.sqrt(size), dtype=weight.dtype)
        self._product = Int8Linear(self._rotate(weight), None)
        self._bias = bias

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotate(x)
        if x.numel() == x.shape[-1]:  # a lone token has its own scale already
            output = self._product.forward(x)
        else:
            scale = x.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
            output = self._product.forward(x.div_(scale)).mul_(scale)
        return output if self._bias is None else output.add_(self._bias)

    def _rotate(self, x: Tensor) -> Tensor:
        return x.reshape(-1, len(self._rotation)).mm(self._rotation).view(x.shape)


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    # These operators are not a stable API; a PyTorch without them runs the plain layers.
    return (
        (device.type, dtype) == ("cpu", torch.float32)
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(_OPS, "linear_dynamic_fp16")
    )


def is_plain(module: nn.Module) -> bool:
    return all(type(part) is nn.Linear for part in _parts(module))


def pack_half(module: nn.Module) -> nn.Module:
    """The module itself if half precision would change its weights."""
    weight, bias = _weight_and_bias(module)
    exact = all((rows.half() - rows).abs_().max() <= _HALF_UNDERFLOW for rows in weight.split(256))
    return HalfLinear(weight, bias) if exact else module


def pack_int8(module: nn.Module) -> nn.Module:
    return Int8Linear(*_weight_and_bias(module))


def pack_evened_int8(module: nn.Module) -> nn.Module:
    return EvenedInt8Linear(*_weight_and_bias(module))


def _parts(module: nn.Module) -> list[nn.Module]:
    return list(module.parts) if isinstance(module, Joined) else [module]


def _weight_and_bias(module: nn.Module) -> tuple[Tensor, Tensor | None]:
    parts = [part for part in _parts(module) if isinstance(part, nn.Linear)]
    weight = torch.cat([part.weight for part in parts])
    return weight, None if parts[0].bias is None else torch.cat([part.bias for part in parts])
