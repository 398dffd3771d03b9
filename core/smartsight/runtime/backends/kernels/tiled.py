"""Attention by plain matrix products, on tiles of queries whose scores stay in the cache.

Without AMX, PyTorch's fused kernel is no faster in bfloat16 than in float32, and these are.
"""

import torch
from torch import Tensor

from smartsight.runtime.backends import features

_ROWS = 256
_CAUSAL_ROWS = 96  # of each query head


def is_faster(dtype: torch.dtype) -> bool:
    return dtype == torch.bfloat16 and features.has_bfloat16() and not features.has_amx()


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Every token sees every other. All are [N, H, tokens, D]."""
    query = query * scale
    if query.shape[2] <= _ROWS:
        return (query @ key.mT).softmax(-1) @ value
    heads = (x.contiguous().flatten(0, 1) for x in (query, key.mT, value))
    tiles = [
        (tile @ keys).softmax(-1) @ values
        for queries, keys, values in zip(*heads, strict=True)
        for tile in queries.split(_ROWS)
    ]
    return torch.cat(tiles).view(query.shape)


def attend_causally(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """As `Backend.attend_causally`. A tile reads no key that comes after its last query."""
    heads, size = keys.shape[1], keys.shape[3]
    group = query.shape[1] // heads
    end = keys.shape[2] - query.shape[2]
    tiles = []
    for tile in query.split(_CAUSAL_ROWS, dim=2):
        rows = tile.shape[2]
        end += rows
        bias = tile.new_full((rows, end), -torch.inf).triu_(end - rows + 1).repeat(group, 1)
        queries = tile.reshape(heads, group * rows, size)
        scores = torch.baddbmm(bias, queries, keys[0, :, :end].mT, alpha=scale)
        tiles.append((scores.softmax(-1) @ values[0, :, :end]).view(tile.shape))
    return torch.cat(tiles, dim=2)
