"""One candidate's tokens, as the scheduler writes them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smartsight.runtime.grammar import Grammar
from smartsight.runtime.state import State


class Row(NamedTuple):
    """One row's input to a step."""

    token_id: int = 0
    step: int = 0  # how many generated tokens come before it
    position: int = 0


@dataclass(eq=False, kw_only=True)
class Sequence:
    index: int  # among the candidates of its call
    grammar: Grammar | None = None  # that its next token is held to
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    forced: list[bool] = field(default_factory=list)  # whether the grammar left a token no choice
    # For each token, the attention in the row that produced it:
    to_steps: list[NDArray[np.float64]] = field(default_factory=list)  # [T]
    to_text: list[float] = field(default_factory=list)  # to the tokens generated before it
    row: int = 0  # where its state is while it runs
    state: State | None = None  # and its state once it has paused or ended

    @property
    def is_running(self) -> bool:
        return self.state is None

    def attention(self, tokens: int | None = None) -> NDArray[np.float64]:
        """The mean attention to each time step over the first `tokens` tokens, or over all."""
        mean: NDArray[np.float64] = np.mean(self.to_steps[:tokens], axis=0)
        return mean
