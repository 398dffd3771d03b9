"""Tokens become text as they arrive."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from tokenizers.decoders import DecodeStream

from smartsight.language import reasoning


class TextStream:
    """An answer's text, without its reasoning or surrounding white space, and cut at the first
    stop string."""

    def __init__(
        self, tokenizer: Any, stop: Sequence[str], reasons_first: bool, may_be_json: bool = False
    ) -> None:
        self.tokenizer = tokenizer.backend_tokenizer
        self._stop = stop
        self._opened = reasons_first
        self._decoder = DecodeStream(skip_special_tokens=True)
        self._may_be_json = may_be_json
        self._raw = ""
        self._ends = [0]  # the length of the raw text after each count of tokens
        self._split = reasoning.split("", reasons_first)
        self.stopped = False

    def add(self, token_id: int) -> None:
        self._raw += self._decoder.step(self.tokenizer, token_id) or ""
        self._ends.append(len(self._raw))
        self._split = reasoning.split(self._raw, self._opened)
        if (start := self._split.answer_start) is None or self._split.undecided:
            return
        if hits := [at for stop in self._stops if (at := self._raw.find(stop, start)) >= 0]:
            self._raw = self._raw[: min(hits)]
            self.stopped = True

    @property
    def is_reasoning(self) -> bool:
        return self._split.answer_start is None

    @property
    def reasoning_tokens(self) -> int:
        """How many tokens came before the answer."""
        start = self._split.answer_start
        return len(self._ends) - 1 if start is None else bisect_left(self._ends, start)

    @property
    def text(self) -> str:
        return self._answer.strip()

    @property
    def reasoning(self) -> str:
        return self._split.reasoning.strip()

    @property
    def settled(self) -> str:
        """The part of the text that no later token can take back."""
        return "" if self._split.undecided else _without_start_of(self._stops, self._answer)

    @property
    def settled_reasoning(self) -> str:
        if not self.is_reasoning:
            return self.reasoning
        may_open = reasoning.OPEN.startswith(self._raw.lstrip())
        return "" if may_open else _without_start_of([reasoning.CLOSE], self._split.reasoning)

    def tokens_of(self, start: int, end: int) -> range:
        """The tokens that wrote `text[start:end]`."""
        lead = len(self._raw) - len(self._answer.lstrip())
        count = bisect_left(self._ends, lead + start)
        first = count if self._ends[count] == lead + start else count - 1
        return range(first, bisect_left(self._ends, lead + end))

    @property
    def _answer(self) -> str:
        return "" if self.is_reasoning else self._raw[self._split.answer_start :]

    @property
    def _stops(self) -> list[str]:
        if self._may_be_json and self.text.startswith("{"):
            return []
        return [*self._stop, reasoning.ANSWER_CLOSE] if self._split.tagged else [*self._stop]


def _without_start_of(marks: Sequence[str], text: str) -> str:
    held = max(
        (n for mark in marks for n in range(len(mark)) if text.endswith(mark[:n])), default=0
    )
    return text[: len(text) - held].strip()
