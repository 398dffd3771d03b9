"""The attention that the stock language model runs under the engine.

Each call of the model brings one of these classes, which keeps keys and values itself.
A stock layer reaches it through `_dispatch`; a fused layer calls it directly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface

from smartsight.errors import UnsupportedModelError
from smartsight.runtime.backends import Backend
from smartsight.runtime.packing import Attend
from smartsight.runtime.recurrent import Recurrence
from smartsight.runtime.state import State

_NAME = "smartsight"


class PrefillAttention:
    """Causal attention for a run of prompt tokens that follows `past`.

    `past` and `new` are keys and values, [L, 2, H, tokens, D]. `new` is written here.
    `recurrent` becomes the recurrent layers' states after the run.
    """

    def __init__(
        self, backend: Backend, past: Sequence[Tensor], new: Tensor, before: Tensor
    ) -> None:
        self.backend = backend
        self.last_rows: dict[int, Tensor] = {}  # for each layer, the last token's attention
        self._past = past
        self._new = new
        self._before = before
        self.recurrent = torch.empty_like(before)

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        self._new[layer, 0] = key[0]
        self._new[layer, 1] = value[0]
        keys, values = torch.cat([run[layer] for run in (*self._past, self._new)], dim=2)
        last_query = query[0, :, -1].unflatten(0, (len(keys), -1))  # [H, G, D]
        scores = last_query.float() @ keys.float().mT * scale
        self.last_rows[layer] = scores.softmax(-1).mean((0, 1))
        return self.backend.attend_causally(query, keys[None], values[None], scale).transpose(1, 2)

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        outputs, self.recurrent[layer, None] = recurrence(inputs, self._before[layer, None])
        return outputs


class BranchAttention:
    """Several runs of tokens side by side, each of which follows `past` and sees no other run."""

    def __init__(self, backend: Backend, past: Sequence[State], lengths: Sequence[int]) -> None:
        self.backend = backend
        self._past = past
        self._lengths = lengths
        causal = (torch.ones(length, length, dtype=torch.bool).tril() for length in lengths)
        before = sum(run.tokens for run in past)
        self._mask = pad(torch.block_diag(*causal), (before, 0), value=True).to(backend.device)

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        runs = *(run.kv[layer] for run in self._past), torch.cat([key, value])
        keys, values = torch.cat(runs, dim=2).split(1)
        return self.backend.attend_with_mask(query, keys, values, self._mask, scale).transpose(1, 2)

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        before = self._past[-1].recurrent[layer, None]
        return torch.cat([recurrence(run, before)[0] for run in inputs.split(self._lengths, 1)], 1)


class StepAttention:
    """One new token for each of R rows, over its lane's prompt and its own suffix.

    Each of C lanes has as many of the rows, and a prompt in B blocks of M slots, a time step to a
    block. Fused attention runs on each block alone and returns its log-sum-exp. A softmax over
    those both merges the outputs and is the attention that each block received, so no score per
    key is ever stored.
    """

    def __init__(
        self,
        backend: Backend,
        blocks: Tensor,  # [L, 2, C, B, H, M, D]
        slot_bias: Tensor,  # [C, B, M]: -inf on empty slots
        block_bias: Tensor,  # [C, B + 1]: -inf on empty blocks
        suffix: Tensor,  # [L, 2, R, H, S, D]
        index: Tensor,  # [R]: where in each row's suffix the new token goes
        recurrent: Tensor,  # [2, layers, R, F]: the states before the step, and those after
    ) -> None:
        self.backend = backend
        self._before, self._after = recurrent
        self._lanes, self._blocks, slots = slot_bias.shape
        # Split once: on a CPU, every operation in a layer costs about the same few microseconds.
        self._block_keys, self._block_values = (x.unbind() for x in blocks.flatten(2, 3).unbind(1))
        self._suffix_keys, self._suffix_values = (x.unbind() for x in suffix.unbind(1))
        self._slot_bias = slot_bias.view(-1, 1, 1, slots)
        self._block_bias = block_bias[..., None, None]
        _, _, self._rows, heads, length, size = suffix.shape
        index = index.view(-1, 1, 1, 1)
        self._index = index.expand(-1, heads, 1, size)
        later = torch.arange(length, device=suffix.device) > index
        self._suffix_bias = suffix.new_zeros(later.shape).masked_fill_(later, -torch.inf)
        self._shares: dict[int, Tensor] = {}  # for each layer: [C, B + 1, H, R / C * G]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        rows, heads, _, size = key.shape
        attend = self.backend.attend
        keys = self._suffix_keys[layer].scatter_(2, self._index, key)
        values = self._suffix_values[layer].scatter_(2, self._index, value)
        query = query.reshape(rows, heads, -1, size)  # [R, H, G, D]
        suffix, suffix_lse = attend(query, keys, values, self._suffix_bias, scale)
        keys = self._block_keys[layer]
        values = self._block_values[layer]
        together = self._by_lane(query).expand(-1, self._blocks, -1, -1, -1).flatten(0, 1)
        shared, shared_lse = (
            torch.unflatten(x, 0, (self._lanes, -1))
            for x in attend(together, keys, values, self._slot_bias, scale)
        )

        lse = torch.cat([shared_lse, self._by_lane(suffix_lse)], 1)
        share = lse.add_(self._block_bias).softmax(1)
        self._shares[layer] = share
        output = (torch.cat([shared, self._by_lane(suffix)], 1) * share.unsqueeze(4)).sum(1)
        output = torch.unflatten(output, 2, (rows // self._lanes, -1)).transpose(1, 2)
        return output.to(query.dtype).reshape(rows, 1, -1, size)

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        outputs, self._after[layer] = recurrence(inputs, self._before[layer])
        return outputs

    def mean_share(self) -> Tensor:
        """Attention [R, B + 1] to each block and, last, the suffix, over heads and layers."""
        shares = torch.stack([*self._shares.values()])
        by_row = torch.unflatten(shares, 4, (self._rows // self._lanes, -1)).mean((0, 3, 5))
        return by_row.mT.flatten(0, 1)

    def _by_lane(self, x: Tensor) -> Tensor:
        """[R, H, G, ...] as [C, 1, H, R / C * G, ...]: a lane's rows are its prompt's queries."""
        return torch.unflatten(x, 0, (self._lanes, -1)).transpose(1, 2).flatten(2, 3).unsqueeze(1)


def install(network: Any) -> None:
    """Route the language model's attention here. The vision encoder's stays as it is."""
    AttentionInterface.register(_NAME, _dispatch)
    network.set_attn_implementation({"text_config": _NAME})
    rotary = getattr(network.get_decoder(), "rotary_emb", None)
    if rotary and getattr(rotary, "rope_type", None) == "dynamic":
        # Within the context, dynamic RoPE equals the default. Its length check breaks CUDA graphs.
        rotary.rope_type = "default"


def _dispatch(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    attend: Attend,
    **others: Any,
) -> tuple[Tensor, None]:
    if unknown := [name for name in ("softcap", "s_aux") if others.get(name) is not None]:
        raise UnsupportedModelError(f"The engine cannot run attention with {unknown[0]} exactly.")
    # Under a `device_map`, a layer may be on another device than the keys and values.
    q, k, v = (x.to(attend.backend.device, attend.backend.dtype) for x in (query, key, value))
    return attend(module.layer_idx, q, k, v, scaling).to(query.device, query.dtype), None
