"""The buffers of the decode step, and the step itself. Shapes are named as in `attention`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from smartsight.decoding.attention import StepAttention
from smartsight.decoding.graphs import CheckedStep, Step
from smartsight.decoding.tuning import Tuning, power_of_two, round_up
from smartsight.errors import CancelledError, OutOfTokensError, TimedOutError
from smartsight.models.prompt import Prompt

_IDLE_WORKSPACES = 3


class Prefix:
    """One copy of a prompt's keys and values: a block for each time step, then the text's."""

    def __init__(self, like: Tensor, blocks: int, slots: int) -> None:
        layers, _, heads, _, size = like.shape
        self.kv = like.new_zeros(layers, 2, blocks, heads, slots, size)
        self.slot_bias = like.new_zeros(blocks, 1, 1, slots)
        self.block_bias = like.new_zeros(blocks + 1, 1, 1, dtype=torch.float32)
        self.next_position = like.new_zeros(1, dtype=torch.long)

    def load(self, prompt: Prompt, runs: Sequence[Tensor], place: Tensor) -> None:
        blocks, slots = self.kv.shape[2], self.kv.shape[4]
        filled = torch.zeros(blocks * slots, dtype=torch.bool).index_fill_(0, place, True)
        filled = filled.view(blocks, 1, 1, slots)
        used = filled.any(-1, keepdim=True)
        # An empty block is dropped whole afterwards: a softmax over nothing would be NaN.
        self.slot_bias.copy_(torch.where(filled | ~used, 0.0, -torch.inf))
        self.block_bias[:-1] = torch.where(used[:, 0], 0.0, -torch.inf)
        self.next_position.fill_(int(prompt.positions.max()) + 1)
        places = place.to(self.kv.device).split([run.shape[3] for run in runs])
        for run, at in zip(runs, places, strict=True):
            self.kv[:, :, at // slots, :, at % slots] = run.permute(3, 0, 1, 2, 4)


class Rows:
    """The generated tokens' keys and values, for up to `limit` sequences after one prefix."""

    def __init__(self, network: Any, tuning: Tuning, prefix: Prefix, limit: int) -> None:
        self._network, self._tuning, self._prefix = network, tuning, prefix
        layers, _, _, heads, _, size = prefix.kv.shape
        self._suffix = prefix.kv.new_zeros(layers, 2, limit, heads, 0, size)
        self._inputs = prefix.next_position.new_zeros(1 + limit)  # the index, then a token a row
        self._steps: dict[tuple[int, int], Step] = {}

    def step(self, tokens: Sequence[int], index: int) -> tuple[Tensor, Tensor]:
        """Feed row r `tokens[r]` as its token number `index`. See `decode_step` for the result."""
        rows, length = self._tuning.rows(len(tokens)), self._reserve(index + 1)
        self._inputs[: 1 + len(tokens)].copy_(torch.tensor([index, *tokens]), non_blocking=True)
        suffix, inputs = self._suffix[:, :, :rows, :, :length], self._inputs[: 1 + rows]
        step = partial(decode_step, self._network, self._prefix, suffix, inputs)
        if not self._tuning.capture:
            return step()
        if (rows, length) not in self._steps:
            self._steps[rows, length] = CheckedStep(step, self._tuning.capture)
        return self._steps[rows, length]()

    def rearrange(self, sources: Sequence[int], length: int) -> None:
        """Make row r a copy of what row `sources[r]` is now."""
        moved = [row for row, source in enumerate(sources) if row != source]
        if moved and length:
            suffix = self._suffix[..., :length, :]
            suffix[:, :, moved] = suffix[:, :, [sources[row] for row in moved]]

    def save(self, row: int, length: int) -> Tensor:
        return self._suffix[:, :, row, :, :length].clone()

    def restore(self, saved: Tensor) -> None:
        """Put a saved sequence into the first row."""
        self._reserve(saved.shape[3] + 1)
        self._suffix[:, :, 0, :, : saved.shape[3]] = saved

    def _reserve(self, tokens: int) -> int:
        length = self._tuning.suffix_tokens(tokens)
        if length > (capacity := self._suffix.shape[4]):
            self._steps.clear()  # they point into the old buffer
            room = max(power_of_two(length), 16) - capacity
            self._suffix = torch.nn.functional.pad(self._suffix, (0, 0, 0, room))
        return length


class Workspace:
    """A prefix and the rows that read it. One call uses it at a time."""

    def __init__(self, network: Any, tuning: Tuning, prefix: Prefix) -> None:
        self._network, self._tuning, self.prefix = network, tuning, prefix
        self._rows: dict[int, Rows] = {}

    def rows(self, count: int) -> Rows:
        limit = self._tuning.rows(count)
        if limit not in self._rows:
            if limit > 1:  # keep the winner's rows and one batch size, not every size ever used
                self._rows = {size: rows for size, rows in self._rows.items() if size == 1}
            self._rows[limit] = Rows(self._network, self._tuning, self.prefix, limit)
        return self._rows[limit]


class Workspaces:
    """Lends workspaces. Those that hold captured steps are kept for later calls of their size."""

    def __init__(self, network: Any, tuning: Tuning) -> None:
        self._network, self._tuning = network, tuning
        self._idle: dict[tuple[int, int], Workspace] = {}

    def clear(self) -> None:
        self._idle.clear()

    @contextmanager
    def lend(self, prompt: Prompt, runs: Sequence[Tensor]) -> Iterator[Workspace]:
        """Enter under the model's lock. Leaving needs none, so a dropped stream can."""
        slots = round_up(max(map(len, prompt.step_tokens), default=64), 32)
        place = _place_tokens(prompt, slots)
        shape = self._tuning.blocks(int(place.max()) // slots + 1), slots
        workspace = self._idle.pop(shape, None)
        for stale in list(self._idle)[: 1 - _IDLE_WORKSPACES]:
            del self._idle[stale]
        workspace = workspace or Workspace(self._network, self._tuning, Prefix(runs[0], *shape))
        workspace.prefix.load(prompt, runs, place)
        reusable = self._tuning.capture is not None
        try:
            yield workspace
        except Exception as error:
            # A failed call may have left NaN in the buffers, which no mask hides.
            reusable &= isinstance(error, CancelledError | TimedOutError | OutOfTokensError)
            raise
        finally:
            if reusable:
                self._idle[shape] = workspace


def decode_step(
    network: Any, prefix: Prefix, suffix: Tensor, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits [R, V], and attention [R, B + 1] to each block and the suffix, averaged over heads
    and layers. Nothing here depends on a tensor's value, so it captures as one graph."""
    index, tokens = inputs[:1], inputs[1:]
    attend = StepAttention(prefix.kv, prefix.slot_bias, prefix.block_bias, suffix, index)
    hidden = network.get_decoder()(
        input_ids=tokens[:, None],
        position_ids=(prefix.next_position + index).expand(len(tokens), 1),
        use_cache=False,
        attend=attend,
    ).last_hidden_state
    logits = network.get_output_embeddings()(hidden[:, 0])
    return logits.to(tokens.device, torch.float32), attend.mean_share(len(tokens))


def _place_tokens(prompt: Prompt, slots: int) -> Tensor:
    """Each prompt token's slot, counted across blocks. Order is free: keys carry positions."""
    place = torch.full((len(prompt),), -1)
    steps = prompt.step_tokens
    for block, tokens in enumerate(steps):
        place[tokens] = block * slots + torch.arange(len(tokens))
    text = place < 0
    place[text] = len(steps) * slots + torch.arange(int(text.sum()))
    return place
