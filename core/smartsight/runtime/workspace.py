"""The buffers of the decode step, and the step itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from smartsight.errors import CancelledError, OutOfTokensError, TimedOutError
from smartsight.runtime.attention import StepAttention
from smartsight.runtime.backends.portable import Step
from smartsight.runtime.capture import CheckedStep
from smartsight.runtime.decoder import Decoder
from smartsight.runtime.prefill import Prefix, Prompt
from smartsight.runtime.sequence import Row
from smartsight.runtime.state import State
from smartsight.runtime.tree import MOST_ROWS, TokenTree

_IDLE_WORKSPACES = 3


class BlockPool:
    """One copy of each prompt's keys and values: a block for each time step, then the text's."""

    def __init__(self, like: State, blocks: int, slots: int) -> None:
        layers, _, heads, _, size = like.kv.shape
        self.kv = like.kv.new_zeros(layers, 2, blocks, heads, slots, size)
        self.slot_bias = like.kv.new_zeros(blocks, 1, 1, slots)

    def load(self, prefix: Prefix, first_block: int = 0) -> range:
        """Copy a prompt in, and give its blocks."""
        slots = self.kv.shape[4]
        places = _place_tokens(prefix.prompt, slots)
        blocks = range(first_block, first_block + int(places.max()) // slots + 1)
        bias = torch.full((len(blocks) * slots,), -torch.inf).index_fill_(0, places, 0)
        self.slot_bias[blocks.start : blocks.stop] = bias.view(-1, 1, 1, slots)
        runs = places.to(self.kv.device).split([state.tokens for state in prefix.states])
        for state, at in zip(prefix.states, runs, strict=True):
            self.kv[:, :, first_block + at // slots, :, at % slots] = state.kv.permute(
                3, 0, 1, 2, 4
            )
        return blocks


class Batch:
    """The state of the generated tokens of up to `limit` rows, which read one pool."""

    def __init__(self, decoder: Decoder, pool: BlockPool, limit: int) -> None:
        self._decoder = decoder
        self._pool = pool
        layers, _, _, heads, _, size = pool.kv.shape
        self._suffix = pool.kv.new_zeros(layers, 2, limit, heads, 0, size)
        self._inputs = pool.kv.new_zeros(limit, len(Row._fields), dtype=torch.long)
        self._captured: dict[tuple[int, int], Step] = {}

    def step(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Feed each row its token. See `decode_step` for the result."""
        count = _padded_rows(self._decoder, len(rows))
        length = self._reserve(max(row.step for row in rows) + 1)
        inputs = self._inputs[:count]
        inputs.copy_(torch.tensor([*rows, *[Row()] * (count - len(rows))]), non_blocking=True)
        suffix = self._suffix[:, :, :count, :, :length]
        step = partial(decode_step, self._decoder, self._pool, suffix, inputs)
        if not self._decoder.backend.captures_steps:
            return step()
        if (count, length) not in self._captured:
            self._captured[count, length] = CheckedStep(step, self._decoder.backend.capture)
        return self._captured[count, length]()

    def fork(self, sources: Sequence[int], length: int) -> None:
        """Make row r a copy of what row `sources[r]` is now."""
        moved = [row for row, source in enumerate(sources) if row != source]
        if moved and length:
            suffix = self._suffix[..., :length, :]
            suffix[:, :, moved] = suffix[:, :, [sources[row] for row in moved]]

    def snapshot(self, row: int, length: int) -> State:
        return State(self._suffix[:, :, row, :, :length].clone())

    def restore(self, row: int, state: State) -> None:
        self._reserve(state.tokens + 1)
        self._suffix[:, :, row, :, : state.tokens] = state.kv

    def _reserve(self, tokens: int) -> int:
        """Make room for this many tokens in each row, and give the length that a step reads."""
        length = max(_power_of_two(tokens), 128) if self._decoder.backend.captures_steps else tokens
        if length > (capacity := self._suffix.shape[4]):
            self._captured.clear()  # they point into the old buffer
            room = max(_power_of_two(length), 16) - capacity
            self._suffix = torch.nn.functional.pad(self._suffix, (0, 0, 0, room))
        return length


class Workspace:
    """A pool and the batches that read it. One scheduler uses it at a time."""

    def __init__(self, decoder: Decoder, pool: BlockPool) -> None:
        self.pool = pool
        self._decoder = decoder
        self._batches: dict[int, Batch] = {}

    def load(self, prefix: Prefix) -> range:
        return self.pool.load(prefix)

    def batch(self, rows: int) -> Batch:
        limit = _padded_rows(self._decoder, rows)
        if limit not in self._batches:
            if limit > 1:  # keep the winner's batch and one other, not every size ever used
                self._batches = {size: kept for size, kept in self._batches.items() if size == 1}
            self._batches[limit] = Batch(self._decoder, self.pool, limit)
        return self._batches[limit]


@contextmanager
def borrow_workspace(
    decoder: Decoder, prefix: Prefix, rows: int
) -> Iterator[Workspace | TokenTree]:
    """A workspace with room for this prompt. One with captured steps is kept for later calls.

    Enter under the model's lock. Leaving needs none, so a stream that is dropped can leave.
    """
    if (dtype := decoder.backend.attention_dtype) and rows <= MOST_ROWS:
        yield TokenTree(decoder, dtype)
        return
    reusable = decoder.backend.captures_steps
    slots = _round_up(max(map(len, prefix.prompt.step_tokens), default=64), 32)
    blocks = int(_place_tokens(prefix.prompt, slots).max()) // slots + 1
    shape = _round_up(blocks, 4) if reusable else blocks, slots
    idle = decoder.idle_workspaces
    workspace = idle.pop(shape, None)
    for stale in list(idle)[: 1 - _IDLE_WORKSPACES]:
        del idle[stale]
    workspace = workspace or Workspace(decoder, BlockPool(prefix.states[0], *shape))
    try:
        yield workspace
    except Exception as error:
        # A failed call may have left NaN in the buffers, which no mask hides.
        reusable &= isinstance(error, CancelledError | TimedOutError | OutOfTokensError)
        raise
    finally:
        if reusable:
            idle[shape] = workspace


def decode_step(
    decoder: Decoder, pool: BlockPool, suffix: Tensor, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits [R, V], and attention [R, B + 1] to each block and the suffix, averaged over heads
    and layers. Nothing here depends on a tensor's value, so it captures as one graph."""
    token_ids, index, positions, first_block, end_block = inputs.unbind(1)
    count = pool.kv.shape[2]
    block = torch.arange(count + 1, device=inputs.device)[:, None]
    is_read = ((first_block <= block) & (block < end_block)) | (block == count)
    group = decoder.config.num_attention_heads // pool.kv.shape[3]
    block_bias = torch.where(is_read, 0.0, -torch.inf)[..., None].expand(-1, -1, group)
    block_bias = block_bias.reshape(count + 1, 1, -1)
    attend = StepAttention(decoder.backend, pool.kv, pool.slot_bias, block_bias, suffix, index)
    return decoder.step(token_ids, positions, attend), attend.mean_share(len(inputs))


def _place_tokens(prompt: Prompt, slots: int) -> Tensor:
    """Each prompt token's slot, counted across blocks. Order is free: keys carry positions."""
    place = torch.full((len(prompt),), -1)
    steps = prompt.step_tokens
    for block, tokens in enumerate(steps):
        place[tokens] = block * slots + torch.arange(len(tokens))
    text = place < 0
    place[text] = len(steps) * slots + torch.arange(int(text.sum()))
    return place


def _padded_rows(decoder: Decoder, count: int) -> int:
    """A captured step has fixed shapes, so its sizes are rounded up to a few buckets."""
    return _round_up(count, 16) if decoder.backend.captures_steps and count > 1 else count


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
