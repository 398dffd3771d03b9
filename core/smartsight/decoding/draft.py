"""A candidate while it is being written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from smartsight.answer import FinishReason
from smartsight.decoding.grammar import Grammar
from smartsight.decoding.text import TextStream
from smartsight.options import Options
from smartsight.scoring import vanishing_point


@dataclass(eq=False)
class Draft:
    index: int
    stream: TextStream
    grammar: Grammar | None = None
    only_json: bool = False  # the grammar allows no prose
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    forced: list[bool] = field(default_factory=list)  # for each token: by the grammar
    # For each token, the attention in the row that produced it:
    to_steps: list[NDArray[np.float64]] = field(default_factory=list)  # [T]
    to_text: list[float] = field(default_factory=list)  # to the tokens generated before it
    vav_token: int | None = None
    compared_tokens: int | None = None  # how many its TAC is compared on, if not all
    finish_reason: FinishReason | None = None
    row: int = 0  # where its keys and values are while it runs
    saved: Tensor | None = None  # and once it has paused or ended

    @property
    def held_to(self) -> Grammar | None:
        """The grammar applies once any reasoning is over."""
        return None if self.stream.is_reasoning else self.grammar

    @property
    def answer_tokens(self) -> int:
        """How many tokens it has written since any reasoning ended."""
        return len(self.token_ids) - self.stream.reasoning_tokens

    @property
    def is_json(self) -> bool:
        return self.only_json or (self.grammar is not None and self.stream.text.startswith("{"))

    def add(
        self, token_id: int, logprob: float, to_steps: NDArray[np.float64], to_text: float
    ) -> None:
        self.forced.append(self.held_to.take(token_id) if self.held_to else False)
        self.token_ids.append(token_id)
        self.logprobs.append(logprob)
        self.to_steps.append(to_steps)
        self.to_text.append(to_text)

    def update(self, options: Options, stop_ids: Sequence[int], max_tokens: int) -> None:
        """Take note of the newest token: its text, a vanishing point, the end."""
        ended = self.token_ids[-1] in stop_ids
        if not ended:
            self.stream.add(self.token_ids[-1])
        if ended or self.stream.stopped:
            self.finish_reason = "stop"
        elif len(self.token_ids) == max_tokens or self._is_at_limit(options):
            self.finish_reason = "length"
        if self.vav_token is None and self.to_steps[-1].size:
            window = options.vav_window
            visual = [row.sum() for row in self.to_steps[-window:]]
            if vanishing_point(visual, self.to_text[-window:], options.vav_ratio, window):
                self.vav_token = len(self.token_ids)
                self.compared_tokens = self.vav_token if options.early_stop else None

    def _is_at_limit(self, options: Options) -> bool:
        if self.stream.is_reasoning:
            return len(self.token_ids) >= options.max_reasoning_tokens
        before = min(self.stream.reasoning_tokens, options.max_reasoning_tokens)
        return len(self.token_ids) >= before + options.max_new_tokens

    def attention(self, tokens: int | None = None) -> NDArray[np.float64]:
        """The mean attention to each time step over the first `tokens` tokens, or over all."""
        mean: NDArray[np.float64] = np.mean(self.to_steps[:tokens], axis=0)
        return mean
