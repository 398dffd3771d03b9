"""One attempt's encoded videos and images, and the prompts that show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from smartsight.messages import Message
from smartsight.models.prompt import build_prompt
from smartsight.pipeline import features
from smartsight.pipeline.call import Call
from smartsight.pipeline.features import Encoded, EncodedVideo
from smartsight.runtime.grammar import Grammar
from smartsight.runtime.prefill import Features, Prefix, Prompt, next_logits, prefill
from smartsight.scoring import Tac, segment_starts, tac_score


@dataclass(frozen=True)
class Context:
    call: Call
    media: Sequence[Encoded]  # in the conversation's order
    grammar: Grammar | None  # that the answer is held to

    @property
    def videos(self) -> list[EncodedVideo]:
        return [encoded for encoded in self.media if isinstance(encoded, EncodedVideo)]

    def prefill(self, messages: Sequence[Message], reply: str | None = None) -> Prefix:
        """A `reply`, even an empty one, is put in the model's mouth as the start of its answer."""
        call = self.call
        prompt = self._prompt(messages, reply)
        prefix = prefill(call.shared.decoder, prompt, self._features(), call.cache, call.control)
        self.favour_features()
        return prefix

    def next_logits(self, conversations: Sequence[Sequence[Message]]) -> Tensor:
        """For conversations that differ only after their last video or image, in one batch."""
        call = self.call
        prompts = [self._prompt(messages, "") for messages in conversations]
        logits = next_logits(
            call.shared.decoder, prompts, self._features(), call.cache, call.control
        )
        self.favour_features()
        return logits

    def favour_features(self) -> None:
        """Features are small and slow to make, so keys and values are evicted before them."""
        for encoded in self.media:
            features.store(self.call.cache, encoded)

    @cached_property
    def segment_starts(self) -> tuple[int, ...]:
        motions = [video.motion.result() for video in self.videos]
        return tuple(segment_starts(motions, self.call.options.segment_threshold))

    def tac(self, attention: NDArray[np.float64]) -> Tac | None:
        """Score the attention that each time step received in all. None without a video."""
        if not self.videos:
            return None
        sizes = [video.layout.step_tokens for video in self.videos for _ in video.layout.times_s]
        return tac_score(attention / sizes, self.segment_starts)

    def _prompt(self, messages: Sequence[Message], reply: str | None) -> Prompt:
        layouts = [encoded.layout for encoded in self.media]
        return build_prompt(self.call.shared.model, messages, layouts, reply)

    def _features(self) -> list[Features]:
        return [features.for_prefill(self.call.cache, encoded) for encoded in self.media]
