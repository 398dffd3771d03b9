"""Tokens become text as they arrive."""

from collections.abc import Sequence
from typing import Any

from tokenizers.decoders import DecodeStream


class TextStream:
    """An answer's text, without surrounding white space and cut at the first stop string."""

    def __init__(self, tokenizer: Any, stop: Sequence[str]) -> None:
        self._tokenizer, self._stop = tokenizer.backend_tokenizer, stop
        self._decoder = DecodeStream(skip_special_tokens=True)
        self._raw = ""
        self.stopped = False

    def add(self, token_id: int) -> None:
        self._raw += self._decoder.step(self._tokenizer, token_id) or ""
        if hits := [at for stop in self._stop if (at := self._raw.find(stop)) >= 0]:
            self._raw, self.stopped = self._raw[: min(hits)], True

    @property
    def text(self) -> str:
        return self._raw.strip()

    @property
    def settled(self) -> str:
        """The part of the text that no later token can take back."""
        held = max(
            (n for stop in self._stop for n in range(len(stop)) if self._raw.endswith(stop[:n])),
            default=0,
        )
        return self._raw[: len(self._raw) - held].strip()
