"""The generated tokens of every lane of a pool, and the step that adds to them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from smartsight.runtime.attention import StepAttention
from smartsight.runtime.backends.portable import Step
from smartsight.runtime.blocks import BlockPool, widened
from smartsight.runtime.capture import CheckedStep
from smartsight.runtime.decoder import Decoder
from smartsight.runtime.sequence import Row
from smartsight.runtime.state import State

_Outputs = tuple[Tensor, Tensor]
_SHORTEST_CAPTURED = 128  # tokens


class _Work(NamedTuple):
    lane: int
    rows: Sequence[Row]


class Batch:
    """Each lane has `limit` rows. Where steps are captured, lanes that are ready step as one."""

    def __init__(self, decoder: Decoder, pool: BlockPool, limit: int) -> None:
        self._decoder = decoder
        self._pool = pool
        self._limit = limit
        layers, _, _, _, heads, _, size = pool.kv.shape
        self._suffix = pool.kv.new_zeros(layers, 2, 0, heads, 0, size)
        self._inputs = pool.kv.new_zeros(0, len(Row._fields), dtype=torch.long)
        count, size = decoder.recurrent_shape
        self._recurrent = pool.kv.new_zeros(2, count, 0, size, dtype=torch.float32)
        self._tokens: dict[int, int] = {}  # the most that a row holds, by lane
        self._captured: dict[tuple[int, int], Step] = {}

    def join(self, lane: int, recurrent: Tensor) -> None:
        """`recurrent` is the recurrent layers' state after the lane's prompt."""
        self._reserve(lane, 0)
        self._suffix[:, :, self._rows_of(lane)] = 0  # a failed call may have left NaN
        self._recurrent[0, :, self._rows_of(lane)] = recurrent[:, None]

    def leave(self, lane: int) -> None:
        """It needs no lock."""
        self._tokens.pop(lane, None)

    def step(self, lane: int, rows: Sequence[Row]) -> _Outputs:
        """Feed each of a lane's rows its token. See `decode_step` for the result."""
        work = _Work(lane, rows)
        if not self._decoder.backend.captures_steps:
            return self._step_plainly(work)
        return self._decoder.turns.together(work, self._replay) or self._replay([work])[0]

    def fork(self, lane: int, sources: Sequence[int], length: int) -> None:
        """Make row r a copy of what row `sources[r]` is now."""
        moved = [row for row, source in enumerate(sources) if row != source]
        if moved and length:
            copied = [sources[row] for row in moved]
            suffix = self._suffix[:, :, self._rows_of(lane), :, :length]
            suffix[:, :, moved] = suffix[:, :, copied]
            recurrent = self._recurrent[0, :, self._rows_of(lane)]
            recurrent[:, moved] = recurrent[:, copied]

    def snapshot(self, lane: int, row: int, length: int) -> State:
        row += lane * self._limit
        return State(
            self._suffix[:, :, row, :, :length].clone(), self._recurrent[0, :, row].clone()
        )

    def restore(self, lane: int, row: int, state: State) -> None:
        self._reserve(lane, state.tokens)
        row += lane * self._limit
        self._suffix[:, :, row, :, : state.tokens] = state.kv
        self._recurrent[0, :, row] = state.recurrent

    def _step_plainly(self, work: _Work) -> _Outputs:
        """The pool has one lane, and the step only as many rows and tokens as it needs."""
        length = self._reserve(work.lane, _tokens_after(work))
        outputs = self._bound(work.rows, 1, length)()
        self._go_on(slice(len(work.rows)))
        return outputs

    def _replay(self, works: Sequence[_Work]) -> list[_Outputs]:
        """A captured step has fixed shapes, so it runs every row of the first 1, 2, 4... lanes."""
        length = max(self._reserve(work.lane, _tokens_after(work)) for work in works)
        lanes = _power_of_two(max(work.lane for work in works) + 1)
        # A row that sits this step out writes to the last slot, which no row has reached.
        rows = [Row(step=length - 1)] * (lanes * self._limit)
        places = [self._rows_of(work.lane, len(work.rows)) for work in works]
        for work, place in zip(works, places, strict=True):
            rows[place] = work.rows
        step = self._bound(rows, lanes, length)
        if (lanes, length) not in self._captured:
            self._captured[lanes, length] = CheckedStep(step, self._decoder.backend.capture)
        logits, shares = self._captured[lanes, length]()
        for place in places:
            self._go_on(place)
        # The next replay may overwrite its outputs before every call has read them.
        return [(logits[place].clone(), shares[place].clone()) for place in places]

    def _go_on(self, rows: slice) -> None:
        """A step leaves the recurrent states that it read alone, so that it can be run again."""
        self._recurrent[0, :, rows] = self._recurrent[1, :, rows]

    def _bound(self, rows: Sequence[Row], lanes: int, length: int) -> Step:
        """Write the step's inputs, and give the step."""
        count = len(rows)
        inputs = self._inputs[:count].copy_(torch.tensor(rows), non_blocking=True)
        suffix = self._suffix[:, :, :count, :, :length]
        recurrent = self._recurrent[:, :, :count]
        return partial(decode_step, self._decoder, self._pool, lanes, suffix, recurrent, inputs)

    def _rows_of(self, lane: int, count: int | None = None) -> slice:
        return slice(lane * self._limit, lane * self._limit + (count or self._limit))

    def _reserve(self, lane: int, tokens: int) -> int:
        """Make room for this many tokens in a lane's rows. Give the length that a step reads."""
        self._tokens[lane] = length = tokens
        if self._decoder.backend.captures_steps:
            longest = max(self._tokens.copy().values())
            length = max(_power_of_two(longest + 1), _SHORTEST_CAPTURED)
        rows = self._pool.lanes * self._limit
        if length > self._suffix.shape[4] or rows > len(self._inputs):
            self._captured.clear()  # they point into the old buffers
            room = max(_power_of_two(length), self._suffix.shape[4], 16)
            self._suffix = widened(widened(self._suffix, 4, room), 2, rows)
            self._recurrent = widened(self._recurrent, 2, rows)
            self._inputs = widened(self._inputs, 0, rows)
        return length


def decode_step(
    decoder: Decoder, pool: BlockPool, lanes: int, suffix: Tensor, recurrent: Tensor, inputs: Tensor
) -> _Outputs:
    """Logits [R, V], and attention [R, B + 1] to each block and the suffix, averaged over heads
    and layers. Nothing here depends on a tensor's value, so it captures as one graph."""
    token_ids, index, positions = inputs.unbind(1)
    prompts = pool.kv[:, :, :lanes], pool.slot_bias[:lanes], pool.block_bias[:lanes]
    attend = StepAttention(decoder.backend, *prompts, suffix, index, recurrent)
    return decoder.step(token_ids, positions, attend), attend.mean_share()


def _tokens_after(work: _Work) -> int:
    return max(row.step for row in work.rows) + 1


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
