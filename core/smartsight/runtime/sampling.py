"""Drawing each sequence's next token."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from smartsight.runtime.decoder import Decoder
from smartsight.runtime.sequence import Sequence


class Sampler:
    """Temperature sampling over the whole vocabulary, with the checkpoint's repetition penalty.

    Each sequence has its own random stream, so its tokens do not depend on which others are
    still running. The Gumbel-max draw changes with rounding in the logits only at a near tie.
    """

    def __init__(
        self,
        decoder: Decoder,
        prompt_ids: Tensor,
        temperatures: list[float],  # by the sequences' index
        seed: tuple[int, ...],
        min_tokens: int = 0,  # that come before a stop token
    ) -> None:
        self._device = decoder.backend.device
        self.stop_ids = self._on_device(list(decoder.stop_ids))
        self._penalty = decoder.repetition_penalty
        self._temperatures = temperatures
        self._min_tokens = min_tokens
        seeds = np.random.SeedSequence(seed).generate_state(len(temperatures), np.uint64)
        self._generators = [torch.Generator(self._device).manual_seed(s) for s in seeds.tolist()]
        shape = len(temperatures), decoder.config.vocab_size
        self._seen = torch.zeros(shape, dtype=torch.bool, device=self._device)
        self._seen[:, prompt_ids] = True

    def draw(self, logits: Tensor, sequences: Collection[Sequence]) -> tuple[Tensor, Tensor]:
        """Tokens [n] from logits [n, V], and their log-probabilities under the plain model."""
        scores = logits.clone()
        indices = self._on_device([sequence.index for sequence in sequences])
        if self._penalty != 1:
            penalised = torch.where(scores < 0, scores * self._penalty, scores / self._penalty)
            scores = torch.where(self._seen[indices], penalised, scores)
        temperatures = [self._temperatures[sequence.index] for sequence in sequences]
        if any(temperatures):
            scales = torch.tensor(temperatures).to(self._device, non_blocking=True)
            scores.addcmul_(self._gumbel_noise(scores, sequences), scales[:, None])
        for row, sequence in zip(scores, sequences, strict=True):
            if len(sequence.token_ids) < self._min_tokens:
                row.index_fill_(0, self.stop_ids, -torch.inf)
            if sequence.grammar:
                forbidden = torch.from_numpy(~sequence.grammar.allowed())
                row.masked_fill_(forbidden.to(self._device, non_blocking=True), -torch.inf)
        tokens = scores.argmax(-1, keepdim=True)
        self._seen.view(-1).index_fill_(0, indices * scores.shape[1] + tokens[:, 0], True)
        return tokens[:, 0], logits.log_softmax(-1).gather(1, tokens)[:, 0]

    def _gumbel_noise(self, like: Tensor, sequences: Collection[Sequence]) -> Tensor:
        """A greedy sequence draws nothing, and its row is finite so that it scales to zero."""
        uniform = torch.full_like(like, 0.5)
        for row, sequence in zip(uniform, sequences, strict=True):
            if self._temperatures[sequence.index]:
                row.uniform_(generator=self._generators[sequence.index])
        return uniform.log_().neg_().log_().neg_()

    def _on_device(self, values: list[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long).to(self._device, non_blocking=True)
