"""Holding a sequence to a grammar, with llguidance."""

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from smartsight.errors import InputError, ModelError


class Grammar:
    """One candidate's place in the grammar."""

    def __init__(self, tokenizer: LLTokenizer, matcher: LLMatcher) -> None:
        self._tokenizer = tokenizer
        self._matcher = matcher

    @classmethod
    def compile(cls, tokenizer: LLTokenizer, lark: str) -> Grammar:
        matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)
        if matcher.is_error():
            cause = matcher.get_error().partition("\n")[0]
            raise InputError(f"Cannot hold an answer to this schema: {cause}")
        return cls(tokenizer, matcher)

    def copy(self) -> Grammar:
        return Grammar(self._tokenizer, self._matcher.deep_copy())

    def accepts(self, text: str) -> bool:
        """Whether this text, from here, is a whole answer."""
        token_ids = self._tokenizer.tokenize_str(text)
        matcher = self._matcher.deep_copy()
        return matcher.try_consume_tokens(token_ids) == len(token_ids) and matcher.is_accepting()

    def allowed(self) -> NDArray[np.bool_]:
        """Whether each token of the vocabulary may come next."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(bits, count=self._tokenizer.vocab_size, bitorder="little").view(bool)

    def take(self, token_id: int) -> bool:
        """Move past a token, and tell whether the grammar left no choice about its text."""
        forced = self._matcher.compute_ff_bytes()
        if not self._matcher.consume_token(token_id):
            raise ModelError(
                f"The schema is too complex to follow: {self._matcher.get_error()[:200]}"
            )
        return len(self._tokenizer.decode_bytes([token_id])) <= len(forced)
