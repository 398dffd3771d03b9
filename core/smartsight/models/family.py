"""What the engine has to know about a model family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Inputs = Mapping[str, Tensor]  # what the processor returned for one video


@dataclass(frozen=True)
class VideoLayout:
    """How one video stands in a prompt."""

    text: str  # what replaces the chat template's video placeholder
    times_s: tuple[float, ...]  # per time step: a frame, or frames that the model merges
    grid: tuple[int, int]  # rows and columns of tokens in a time step
    position_inputs: Inputs

    @property
    def steps(self) -> int:
        return len(self.times_s)

    @property
    def step_tokens(self) -> int:
        return self.grid[0] * self.grid[1]


class Family(ABC):
    name: str
    model_type: str  # as in config.json
    num_frames: int  # the default
    token_id_name: str  # the config's name for the id that stands for a patch of video
    position_input_names: tuple[str, ...] = ()  # the processor's outputs that `positions` needs

    def processor_options(self, processor: Any) -> dict[str, Any]:
        return {}

    def frames_per_step(self, config: Any) -> int:
        return 1

    @abstractmethod
    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]: ...

    @abstractmethod
    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        """The embeddings of these time steps, as the language model takes them: [tokens, D]."""

    def positions(self, model: Any, token_ids: Tensor, videos: Sequence[VideoLayout]) -> Tensor:
        """Position ids [..., 1, P] for a prompt [P]."""
        return torch.arange(len(token_ids))[None]
