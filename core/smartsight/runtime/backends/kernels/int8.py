"""Matrix products in 8-bit integers, on oneDNN.

In a transformer, a few channels and tokens are so large that one scale for all would round the
rest to zero. So a rotation spreads each channel over its neighbours, the weights are rotated to
match, and each token and each output has a scale of its own. No calibration data is needed, and a
token's result does not depend on the others in its batch.
"""

import math
from functools import cache, reduce

import torch
from torch import Tensor, nn

_ROTATED_TOGETHER = 32  # channels
_ZERO = 128  # the fast kernels take unsigned inputs, so this stands for zero
_ZERO_AND_A_HALF = torch.tensor(_ZERO + 0.5)  # a cast rounds down
_INPUT_LEVELS = 127  # on each side of zero
_WEIGHT_LEVELS = 127
# Without VNNI, two products are summed in 16 bits, which clip. With this many levels that is so
# rare that the error is still less than with the 63 that can never clip.
_WEIGHT_LEVELS_WITHOUT_VNNI = 80


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._block = math.gcd(weight.shape[1], _ROTATED_TOGETHER)
        # A few rows at a time stay in the cache, and need no fresh memory.
        parts = [_quantised(_rotate(rows.float(), self._block)) for rows in weight.split(128)]
        levels, steps, sums = map(torch.cat, zip(*parts, strict=True))
        # Rotating both sides has multiplied the product by the block's size.
        self._product = _Product(levels, steps / (self._block * _INPUT_LEVELS), sums)
        self._bias = None if bias is None else bias.detach().clone()

    def forward(self, x: Tensor) -> Tensor:
        x = _rotate(x, self._block)
        largest = x.abs().amax(-1, keepdim=True)
        # A token of zeros gets meaningless levels, and its scale of zero cancels them.
        output = self._product(_levels(x, largest), x.dtype).mul_(largest)
        return output if self._bias is None else output.add_(self._bias.to(x.dtype))


def _quantised(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Signed bytes, and for each row the size of a step and the sum of its bytes."""
    steps = weight.abs().amax(1).clamp_(min=1e-12) / _weight_levels()
    levels = (weight / steps[:, None]).round_()
    return levels.to(torch.int8), steps, levels.sum(1)


def _levels(x: Tensor, largest: Tensor) -> Tensor:
    """Each token's values as unsigned bytes. It may overwrite `x`."""
    if x.dtype == torch.float32:  # a decode step's time follows its number of operations
        return torch.addcdiv(_ZERO_AND_A_HALF, x, largest, value=_INPUT_LEVELS).to(torch.uint8)
    # Bfloat16 cannot hold a half above 128, so it is rounded before the offset is added.
    levels = x.div_(largest).mul_(_INPUT_LEVELS).round_().to(torch.int8)
    return levels.view(torch.uint8).add_(_ZERO)


class _Product:
    """Unsigned inputs times signed weights, with each output multiplied by its scale."""

    def __init__(self, levels: Tensor, scales: Tensor, sums: Tensor) -> None:
        self._multiply = torch.ops.onednn.qlinear_pointwise.default
        packed = torch.ops.onednn.qlinear_prepack(levels, None)
        # A bias takes the inputs' offset off again. oneDNN's own way is half as fast on AVX2.
        offset = sums * scales * -_ZERO
        self._weights = packed, scales, torch.zeros(len(scales), dtype=torch.long), offset

    def __call__(self, levels: Tensor, dtype: torch.dtype) -> Tensor:
        output: Tensor = self._multiply(
            levels, 1.0, 0, *self._weights, 1.0, 0, dtype, "none", [], ""
        )
        return output


@cache
def _weight_levels() -> int:
    """Find out by trying whether the largest products are summed without clipping."""
    levels = torch.full((16, 64), _WEIGHT_LEVELS, dtype=torch.int8)
    product = _Product(levels, torch.ones(16), torch.zeros(16))
    largest = product(torch.full((1, 64), 255, dtype=torch.uint8), torch.float32)
    is_exact = bool((largest == 64 * _WEIGHT_LEVELS * 255).all())
    return _WEIGHT_LEVELS if is_exact else _WEIGHT_LEVELS_WITHOUT_VNNI


def _rotate(x: Tensor, block: int) -> Tensor:
    return x.reshape(-1, block).mm(_hadamard(block, x.dtype)).view(x.shape)


@cache
def _hadamard(size: int, dtype: torch.dtype) -> Tensor:
    """Orthogonal rows of ones and minus ones, exact in any dtype. `size` is a power of two."""
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    signs = reduce(torch.kron, [pair] * (size.bit_length() - 1), torch.ones(1, 1))
    return signs.to(dtype)
