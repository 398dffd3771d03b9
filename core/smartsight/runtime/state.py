"""What the model remembers of a run of tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class State:
    """Every layer's memory of some tokens. It is never changed, so calls can share it.

    Only the runtime looks inside.
    """

    kv: Tensor  # keys and values: [L, 2, H, tokens, D]
    recurrent: Tensor  # each recurrent layer's state after the last token: [layers, F]

    @property
    def tokens(self) -> int:
        return self.kv.shape[3]

    @property
    def nbytes(self) -> int:
        return self.kv.nbytes + self.recurrent.nbytes

    def first(self, tokens: int) -> State | None:
        """An opening that the model can go on from. A recurrent state cannot be wound back."""
        if tokens < self.tokens and len(self.recurrent):
            return None
        return State(self.kv[..., :tokens, :], self.recurrent)

    def followed_by(self, later: State) -> State:
        return State(torch.cat([self.kv, later.kv], dim=3), later.recurrent)
