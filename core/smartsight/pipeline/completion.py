"""A candidate while it is being written: a sequence of tokens, read as text."""

from dataclasses import dataclass

from smartsight.answer import FinishReason
from smartsight.options import Request
from smartsight.pipeline.text import TextStream
from smartsight.runtime.grammar import Grammar
from smartsight.runtime.sequence import Sequence
from smartsight.scoring import vanishing_point


@dataclass(eq=False, kw_only=True)
class Completion(Sequence):
    stream: TextStream
    options: Request
    stop_ids: tuple[int, ...]
    room: int  # for tokens, in the model's context
    answer_grammar: Grammar | None  # it applies once any reasoning is over
    vav_token: int | None = None
    finish_reason: FinishReason | None = None
    opening: str = ""  # its text when the winner was chosen

    def __post_init__(self) -> None:
        self._follow_reasoning()

    @property
    def text(self) -> str:
        return self.stream.text

    @property
    def answer_tokens(self) -> int:
        """How many tokens it has written since any reasoning ended."""
        return len(self.token_ids) - self.stream.reasoning_tokens

    @property
    def compared_tokens(self) -> int | None:
        """How many of its tokens its TAC is compared on, if not all."""
        return self.vav_token if self.options.early_stop else None

    @property
    def is_json(self) -> bool:
        if not self.options.allows_prose:
            return True
        return self.answer_grammar is not None and self.text.startswith("{")

    def read_newest_token(self) -> None:
        """Take note of its text, a vanishing point, and the end."""
        ended = self.token_ids[-1] in self.stop_ids
        if not ended:
            self.stream.add(self.token_ids[-1])
        self._follow_reasoning()
        if ended or self.stream.stopped:
            self.finish_reason = "stop"
        elif len(self.token_ids) >= min(self.room, self._token_limit):
            self.finish_reason = "length"
        if self.vav_token is None and self.to_steps and self.to_steps[-1].size:
            window = self.options.vav_window
            visual = [row.sum() for row in self.to_steps[-window:]]
            if vanishing_point(visual, self.to_text[-window:], self.options.vav_ratio, window):
                self.vav_token = len(self.token_ids)

    def _follow_reasoning(self) -> None:
        self.grammar = None if self.stream.is_reasoning else self.answer_grammar

    @property
    def _token_limit(self) -> int:
        if self.stream.is_reasoning:
            return self.options.max_reasoning_tokens
        reasoning = min(self.stream.reasoning_tokens, self.options.max_reasoning_tokens)
        return reasoning + self.options.max_new_tokens
