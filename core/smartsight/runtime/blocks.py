"""Prompts' keys and values, laid out in blocks for the decode step."""

import torch
from torch import Tensor

from smartsight.runtime.prefill import Prefix, Prompt
from smartsight.runtime.state import State


class BlockPool:
    """A lane for each prompt, with a block for each of its time steps and then its text's."""

    def __init__(self, like: State, blocks: int, slots: int) -> None:
        layers, _, heads, _, size = like.kv.shape
        self.kv = like.kv.new_zeros(layers, 2, 1, blocks, heads, slots, size)
        self.slot_bias = like.kv.new_zeros(1, blocks, slots)
        # The last column stands for the generated tokens, which are always read.
        self.block_bias = like.kv.new_zeros(1, blocks + 1, dtype=torch.float32)

    @property
    def lanes(self) -> int:
        return self.kv.shape[2]

    def double(self) -> None:
        """If memory runs out, the pool is left as it was."""
        self.kv, self.slot_bias, self.block_bias = (
            widened(self.kv, 2, 2 * self.lanes),
            widened(self.slot_bias, 0, 2 * self.lanes),
            widened(self.block_bias, 0, 2 * self.lanes),
        )

    def load(self, prefix: Prefix, lane: int) -> None:
        """Copy a prompt in."""
        blocks, slots = self.slot_bias.shape[1:]
        places = place_tokens(prefix.prompt, slots)
        used = int(places.max()) // slots + 1
        bias = torch.full((blocks * slots,), -torch.inf).index_fill_(0, places, 0).view(-1, slots)
        bias[used:] = 0  # a block with no slot to attend to would give NaN
        self.slot_bias[lane] = bias
        self.block_bias[lane, :used] = 0
        self.block_bias[lane, used:blocks] = -torch.inf
        # A failed call may have left NaN here, which no mask hides.
        kv = self.kv[:, :, lane].zero_()
        runs = places.to(kv.device).split([state.tokens for state in prefix.states])
        for state, at in zip(prefix.states, runs, strict=True):
            kv[:, :, at // slots, :, at % slots] = state.kv.permute(3, 0, 1, 2, 4)


def place_tokens(prompt: Prompt, slots: int) -> Tensor:
    """Each prompt token's slot, counted across blocks. Order is free: keys carry positions."""
    place = torch.full((len(prompt),), -1)
    steps = prompt.step_tokens
    for block, tokens in enumerate(steps):
        place[tokens] = block * slots + torch.arange(len(tokens))
    text = place < 0
    place[text] = len(steps) * slots + torch.arange(int(text.sum()))
    return place


def widened(tensor: Tensor, dim: int, size: int) -> Tensor:
    """With zeros added along one dimension, up to that size."""
    after = (0, 0) * (tensor.ndim - dim - 1)
    return torch.nn.functional.pad(tensor, (*after, 0, size - tensor.shape[dim]))
