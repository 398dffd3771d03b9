"""A language model that is ready to prefill and to step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from smartsight.runtime.backends import Backend
from smartsight.runtime.packing import Attend, Pass, PausingAttention, run_packed
from smartsight.runtime.turns import Turns

# A longer run is bound by arithmetic, so it gains nothing by sharing, and would delay the others.
_MOST_SHARED_TOKENS = 96


@dataclass(frozen=True)
class Decoder:
    network: Any  # a transformers model, after `attention.install`
    config: Any  # of its language model
    backend: Backend
    # For a model whose visual features are wider than its embeddings; see `Family.decoder_inputs`.
    extra_inputs: Callable[[Tensor, Tensor, int], dict[str, Any]]
    stop_ids: tuple[int, ...]
    repetition_penalty: float
    turns: Turns
    recurrent_shape: tuple[int, int]  # see `recurrent.install`
    # Workspaces that hold captured steps, by their shape, for calls to share.
    workspaces: dict[tuple[int, int], Any] = field(default_factory=dict)

    @property
    def attention_layers(self) -> int:
        return int(self.config.num_hidden_layers) - self.recurrent_shape[0]

    def step(self, token_ids: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """The logits [R, V] that follow one new token in each of R rows."""
        step = Pass(self.embed(token_ids[:, None]), positions[:, None], attend, gives_logits=True)
        # A step that is being captured cannot wait for others. `Batch` has gathered them already.
        logits = (
            None if self.backend.captures_steps else self.turns.together(step, self._run_packed)
        )
        return self.logits(self._run(step)[:, 0]) if logits is None else logits

    def read(self, embeddings: Tensor, positions: Tensor, attend: Attend, **extra: Any) -> Tensor:
        """The hidden states [N, W] of a run of tokens, given as embeddings [N, W]."""
        run = Pass(embeddings[None], positions.to(self.backend.device), attend)
        is_short = len(embeddings) <= _MOST_SHARED_TOKENS and not extra
        if is_short and (hidden := self.turns.together(run, self._run_packed)) is not None:
            return hidden
        pausing = PausingAttention(attend, self.turns.give_way)
        return self._run(run._replace(attend=pausing), **extra)[0]

    def embed(self, token_ids: Tensor) -> Tensor:
        embeddings: Tensor = self.network.get_input_embeddings()(token_ids.to(self.backend.device))
        return embeddings

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.network.get_output_embeddings()(hidden)
        return logits.to(self.backend.device, torch.float32)

    def _run(self, alone: Pass, **extra: Any) -> Tensor:
        hidden: Tensor = self.network.get_decoder()(
            inputs_embeds=alone.embeddings,
            position_ids=alone.positions,
            use_cache=False,
            attend=alone.attend,
            **extra,
        ).last_hidden_state
        return hidden

    def _run_packed(self, passes: Sequence[Pass]) -> list[Tensor]:
        return run_packed(self.network.get_decoder(), self.logits, passes)
