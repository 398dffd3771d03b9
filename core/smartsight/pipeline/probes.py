"""Short side questions to the models. `confidence.signals.Probes` says what each one gives."""

from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from smartsight.base.threads import result_of
from smartsight.messages import Message, about_the_videos, has_earlier_turns, with_more
from smartsight.models.image_text import ImageTextEncoder
from smartsight.pipeline.context import Context
from smartsight.pipeline.features import EncodedVideo
from smartsight.runtime.prefill import Prefix, reply_logprobs
from smartsight.scoring import Tac

_CHECK = 'Does this video show "{}"? Please answer yes or no.'
_IS_THERE = "Is there a {} in the video? Please answer yes or no."
_ASK_PLAINLY = " Please answer yes or no."
_BEFORE_LETTER = "Answer:"


class ModelProbes:
    """For one attempt, while it holds the model's lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._call = context.call
        self._checks: dict[str, float] = {}
        self._plainly: Prefix | None = None
        self._matches: dict[tuple[str, bool], float] = {}

    def check(self, statements: Sequence[str]) -> list[float]:
        if new := [text for text in dict.fromkeys(statements) if text not in self._checks]:
            self._checks.update(zip(new, self._margins(_CHECK, new), strict=True))
        return [self._checks[text] for text in statements]

    def is_there(self, things: Sequence[str]) -> list[float]:
        return self._margins(_IS_THERE, things)

    def prefill_check(self, statement: str) -> Prefix:
        """The model, about to say whether a statement holds."""
        prefix = self._context.prefill(check_prompt(self._call.conversation, statement), "")
        self._checks[statement] = self.yes_margin(prefix.logits[0])
        return prefix

    def ask_plainly(self) -> float:
        return self.yes_margin(self.prefill_plain_question().logits[0])

    def prefill_plain_question(self) -> Prefix:
        """The model, about to answer the conversation's question with no more than yes or no."""
        if self._plainly is None:
            conversation = with_more(self._call.conversation, _ASK_PLAINLY)
            self._plainly = self._context.prefill(conversation, "")
        return self._plainly

    def yes_margin(self, logits: Tensor) -> float:
        yes, no = self._first_tokens("yes"), self._first_tokens("no")
        return float(logits[sorted(yes - no)].logsumexp(0) - logits[sorted(no - yes)].logsumexp(0))

    def reply_logprobs(self, question: str, reply: str) -> list[float]:
        prefix = self._context.prefill(about_the_videos(self._call.conversation, question), reply)
        return reply_logprobs(self._call.shared.decoder, prefix)

    def letters(self, count: int) -> tuple[Prefix, list[int], list[float]]:
        """The model about to name a letter, each letter's token, and its log-probability."""
        spelt = [self._encode(f": {letter}") for letter in LETTERS[:count]]
        space_stands_alone = len(spelt[0]) > len(self._encode(":")) + 1
        opening = f"{_BEFORE_LETTER} " if space_stands_alone else _BEFORE_LETTER
        prefix = self._context.prefill(self._call.with_lines, opening)
        tokens = [token_ids[-1] for token_ids in spelt]
        return prefix, tokens, prefix.logits[0].log_softmax(0)[tokens].tolist()

    def match(self, texts: Sequence[str], are_words: bool = False) -> list[float]:
        if new := [text for text in dict.fromkeys(texts) if (text, are_words) not in self._matches]:
            self._call.control.checkpoint("checking", 0, 1)
            embed = self._encoder.words if are_words else self._encoder.texts
            videos = torch.stack([self._embed(video) for video in self._context.videos])
            odds = self._encoder.log_odds((embed(new) @ videos.T).amax(1))
            self._matches.update(zip(((text, are_words) for text in new), odds, strict=True))
        return [self._matches[text, are_words] for text in texts]

    def tac(self, attention: NDArray[np.float64]) -> Tac | None:
        return self._context.tac(attention)

    @property
    def _encoder(self) -> ImageTextEncoder:
        call = self._call
        loading = call.shared.auxiliary.encoder(call.profile.encoder)
        if not loading.done():
            with call.model_lock.set_aside():
                result_of(loading, call.control)
        return loading.result()

    def _margins(self, form: str, texts: Sequence[str]) -> list[float]:
        prompts = [_side_question(self._call.conversation, form, text) for text in texts]
        return list(map(self.yes_margin, self._context.next_logits(prompts)))

    def _embed(self, video: EncodedVideo) -> Tensor:
        key = "pictures", self._call.profile.encoder, video.digest
        embedding: Tensor | None = self._call.cache.get(key)
        if embedding is None:
            embedding = normalize(self._encoder.pictures(list(video.thumbnails)).mean(0), dim=0)
            self._call.cache.put(key, embedding)
        return embedding

    def _first_tokens(self, word: str) -> set[int]:
        return {self._encode(gap + form)[0] for gap in ("", " ") for form in (word, word.title())}

    def _encode(self, text: str) -> list[int]:
        tokenizer = self._call.shared.model.processor.tokenizer
        token_ids: list[int] = tokenizer.encode(text, add_special_tokens=False)
        return token_ids


def check_prompt(conversation: Sequence[Message], statement: str) -> list[Message]:
    return _side_question(conversation, _CHECK, statement)


def _side_question(conversation: Sequence[Message], form: str, text: str) -> list[Message]:
    question = form.format(text.rstrip(". "))
    if has_earlier_turns(conversation) and conversation[-1].role == "user":
        # They say what "it" or "he" stands for.
        return [*conversation[:-1], Message("user", question)]
    return about_the_videos(conversation, question)
