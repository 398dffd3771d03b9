"""A language model that is ready to prefill and to step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from smartsight.runtime.backends import Backend


@dataclass(frozen=True)
class Decoder:
    network: Any  # a transformers model, after `attention.install`
    config: Any  # of its language model
    backend: Backend
    # For a model whose visual features are wider than its embeddings; see `Family.decoder_inputs`.
    extra_inputs: Callable[[Tensor, Tensor, int], dict[str, Any]]
    stop_ids: tuple[int, ...]
    repetition_penalty: float
    # Workspaces that hold captured steps, by their shape, for later calls to take over.
    idle_workspaces: dict[tuple[int, int], Any] = field(default_factory=dict)

    def step(self, token_ids: Tensor, positions: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """The logits [R, V] that follow one new token in each of R rows."""
        hidden = self.network.get_decoder()(
            input_ids=token_ids[:, None],
            position_ids=positions[:, None],
            use_cache=False,
            attend=attend,
        ).last_hidden_state
        return self.logits(hidden[:, 0])

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.network.get_output_embeddings()(hidden)
        return logits.to(self.backend.device, torch.float32)
