"""The buffers of the decode step, and each call's lane in them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count

from torch import Tensor

from smartsight.runtime.batch import Batch
from smartsight.runtime.blocks import BlockPool, place_tokens
from smartsight.runtime.decoder import Decoder
from smartsight.runtime.prefill import Prefix
from smartsight.runtime.sequence import Row
from smartsight.runtime.state import State
from smartsight.runtime.tree import MOST_ROWS, TokenTree

_KEPT_WORKSPACES = 3


class Workspace:
    """A pool and the batches that read it."""

    def __init__(self, decoder: Decoder, pool: BlockPool) -> None:
        self.pool = pool
        self.taken: set[int] = set()
        self._decoder = decoder
        self._batches: dict[int, Batch] = {}

    def take_lane(self) -> int:
        """The lowest one that is free, so that a lone call's step is the smallest."""
        lane = next(lane for lane in count() if lane not in self.taken)
        if lane == self.pool.lanes:
            self.pool.double()
        self.taken.add(lane)
        return lane

    def batch(self, rows: int) -> Batch:
        """A captured step has fixed shapes, so its rows are rounded up to a few sizes."""
        limit = _round_up(rows, 16) if self._decoder.backend.captures_steps and rows > 1 else rows
        if limit not in self._batches:
            if limit > 1:  # keep the winners' batch and one other, not every size ever used
                self._batches = {size: kept for size, kept in self._batches.items() if size == 1}
            self._batches[limit] = Batch(self._decoder, self.pool, limit)
        return self._batches[limit]


class Lane:
    """One call's share of a workspace: its prompt, and its rows in one of the batches."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._index = workspace.take_lane()
        self._joined: list[Batch] = []

    def load(self, prefix: Prefix) -> None:
        self._workspace.pool.load(prefix, self._index)
        self._after_prompt = prefix.states[-1].recurrent

    def begin(self, rows: int) -> None:
        """Start again from the prompt."""
        self._leave_batch()
        self._joined.append(self._workspace.batch(rows))
        self._joined[0].join(self._index, self._after_prompt)

    def step(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        return self._joined[0].step(self._index, rows)

    def fork(self, sources: Sequence[int], length: int) -> None:
        self._joined[0].fork(self._index, sources, length)

    def snapshot(self, row: int, length: int) -> State:
        return self._joined[0].snapshot(self._index, row, length)

    def restore(self, row: int, state: State) -> None:
        self._joined[0].restore(self._index, row, state)

    def close(self) -> None:
        self._leave_batch()
        self._workspace.taken.discard(self._index)

    def _leave_batch(self) -> None:
        if self._joined:
            self._joined.pop().leave(self._index)


@contextmanager
def borrow_lane(decoder: Decoder, prefix: Prefix, rows: int) -> Iterator[Lane | TokenTree]:
    """Room for this prompt. Where steps are captured, prompts of a like size share a workspace.

    Enter under the model's lock. Leaving needs none, so a stream that is dropped can leave.
    """
    has_only_attention = not decoder.recurrent_shape[0]
    if (dtype := decoder.backend.attention_dtype) and rows <= MOST_ROWS and has_only_attention:
        yield TokenTree(decoder, dtype)
        return
    is_shared = decoder.backend.captures_steps
    slots = _round_up(max(map(len, prefix.prompt.step_tokens), default=64), 32)
    blocks = int(place_tokens(prefix.prompt, slots).max()) // slots + 1
    shape = _round_up(blocks, 4) if is_shared else blocks, slots
    kept = decoder.workspaces
    workspace = kept.pop(shape, None)
    for stale in list(kept)[: 1 - _KEPT_WORKSPACES]:
        del kept[stale]
    workspace = workspace or Workspace(decoder, BlockPool(prefix.states[0], *shape))
    if is_shared:
        kept[shape] = workspace
    with closing(Lane(workspace)) as lane:
        yield lane


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
