"""The decode step for a few rows on a CPU, where its time follows its number of operations.

The prompt and every row's tokens lie in one run of slots, and a mask says which a row may see. A
layer's attention is then two matrix products, and a fork copies no keys. Each row is multiplied
with the others' tokens too, so many rows are better served by `batch.Batch`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from smartsight.runtime.decoder import Decoder
from smartsight.runtime.prefill import Prefix
from smartsight.runtime.recurrent import Recurrence
from smartsight.runtime.sequence import Row
from smartsight.runtime.state import State

MOST_ROWS = 16
_SLOTS_AT_ONCE = 64  # oneDNN compiles a kernel for each shape, so the buffers grow in steps


class TokenTree:
    """It stands in for a workspace's `Lane`."""

    def __init__(self, decoder: Decoder, dtype: torch.dtype) -> None:
        self._decoder = decoder
        self._dtype = dtype

    def load(self, prefix: Prefix) -> None:
        layers = zip(*(state.kv for state in prefix.states), strict=True)
        self._kv = [torch.cat(runs, dim=2).to(self._dtype) for runs in layers]  # [2, H, slots, D]
        self._prompt_tokens = len(prefix.prompt)
        steps = prefix.prompt.step_tokens
        # Each prompt token's time step, or one more for the text.
        self._block_of = torch.full((self._prompt_tokens,), len(steps))
        for block, tokens in enumerate(steps):
            self._block_of[tokens] = block
        self._blocks = len(steps) + 1

    def begin(self, rows: int) -> None:
        """Start again from the prompt."""
        self._used = self._prompt_tokens
        self._paths: list[list[int]] = [[] for _ in range(rows)]  # each row's slots after it

    def step(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Feed each row its token. The result is that of `batch.decode_step`."""
        new = self._take_slots(len(rows))
        bias = torch.full((len(rows), self._kv[0].shape[2]), -torch.inf, dtype=self._dtype)
        bias[:, : self._prompt_tokens] = 0
        for path, slot, visible in zip(self._paths, new, bias, strict=False):
            path.append(slot)
            visible[path] = 0
        attend = _TreeAttention(self._decoder, self._kv, new, bias)
        token_ids, positions = torch.tensor([(row.token_id, row.position) for row in rows]).T
        logits = self._decoder.step(token_ids, positions, attend)
        block_of = pad(self._block_of, (0, bias.shape[1] - self._prompt_tokens), value=self._blocks)
        shares = torch.zeros(len(rows), self._blocks + 1)
        return logits, shares.index_add_(1, block_of, attend.mean_share())

    def fork(self, sources: Sequence[int], length: int) -> None:
        self._paths = [self._paths[source][:length] for source in sources]

    def snapshot(self, row: int, length: int) -> State:
        slots = torch.tensor(self._paths[row][:length], dtype=torch.long)
        kv = torch.stack([layer.index_select(2, slots) for layer in self._kv])
        return State(kv.to(self._decoder.backend.dtype), torch.empty(0, 0))

    def restore(self, row: int, state: State) -> None:
        slots = self._take_slots(state.tokens)
        for layer, kv in zip(self._kv, state.kv, strict=True):
            layer[:, :, slots.start : slots.stop] = kv
        self._paths[row] = list(slots)

    def _take_slots(self, count: int) -> range:
        slots = range(self._used, self._used + count)
        self._used += count
        # A slice of a larger buffer would be copied for each product, so it has to fit.
        change = -(-self._used // _SLOTS_AT_ONCE) * _SLOTS_AT_ONCE - self._kv[0].shape[2]
        if change:
            for index, layer in enumerate(self._kv):
                self._kv[index] = pad(layer, (0, 0, 0, change))
        return slots


class _TreeAttention:
    """One new token for each of R rows, over the slots that its row of `bias` leaves visible."""

    def __init__(self, decoder: Decoder, kv: Sequence[Tensor], new: range, bias: Tensor) -> None:
        self.backend = decoder.backend
        query_heads = decoder.config.num_attention_heads
        _, heads, slots, size = kv[0].shape
        rows, group = len(new), query_heads // heads
        # Views are made here, all together: between two large products each costs far more.
        self._keys = [layer[0].mT for layer in kv]
        self._values = [layer[1] for layer in kv]
        self._new = [
            layer[:, :, new.start : new.stop, None].transpose(1, 2).unbind() for layer in kv
        ]
        self._bias = bias.repeat_interleave(group, 0)
        self._queries = bias.new_empty(heads, rows * group, size)
        self._queries_by_row = self._queries.view(heads, rows, group, size).transpose(0, 1)
        self._mixed = torch.empty_like(self._queries)
        self._mixed_by_row = self._mixed.view(heads, rows, group, size).transpose(0, 1)
        self._output = torch.empty(rows, heads, group, size)
        self._output_as_tokens = self._output.view(rows, 1, query_heads, size)
        self._total = torch.empty(heads, rows * group, slots)
        self._shape = heads, rows, group, slots

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        new_keys, new_values = self._new[layer]
        new_keys.copy_(key)
        new_values.copy_(value)
        self._queries_by_row.copy_(query.view_as(self._output))
        scores = torch.baddbmm(self._bias, self._queries, self._keys[layer], alpha=scale)
        weights = scores.softmax(2)
        if layer:
            self._total.add_(weights)
        else:
            self._total.copy_(weights)
        torch.bmm(weights, self._values[layer], out=self._mixed)
        self._output.copy_(self._mixed_by_row)
        return self._output_as_tokens

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        raise AssertionError("A model with recurrent layers steps in a workspace.")

    def mean_share(self) -> Tensor:
        """Attention [R, slots], over heads and layers."""
        return self._total.view(self._shape).mean((0, 2)) / len(self._keys)
