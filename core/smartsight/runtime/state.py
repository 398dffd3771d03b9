"""What the model remembers of a run of tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class State:
    """Every layer's memory of some tokens. It is never changed, so calls can share it.

    Only the runtime looks inside. A recurrent layer would add its state after the last token here.
    """

    kv: Tensor  # keys and values: [L, 2, H, tokens, D]

    @property
    def tokens(self) -> int:
        return self.kv.shape[3]

    @property
    def nbytes(self) -> int:
        return self.kv.nbytes

    def first(self, tokens: int) -> State:
        """The longest opening, of at most this many tokens, that the model can go on from."""
        return State(self.kv[..., :tokens, :])

    def followed_by(self, later: State) -> State:
        return State(torch.cat([self.kv, later.kv], dim=3))
