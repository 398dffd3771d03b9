"""What the engine has to know about a model family."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AutoProcessor

Inputs = Mapping[str, Tensor]  # what the processor returned for one video or image


@dataclass(frozen=True)
class Layout:
    """How one video or image stands in a prompt."""

    text: str  # what replaces the chat template's placeholder
    slots: int  # how many of that text's tokens get an embedding from the vision encoder
    position_inputs: Inputs
    # The rest is empty for an image, which has no place in time and no part in TAC.
    times_s: tuple[float, ...] = ()  # per time step: a frame, or frames that the model merges
    grid: tuple[int, int] = (0, 0)  # rows and columns of patches in a time step
    patches: Tensor | None = None  # [steps, rows * columns]: which slots are patches

    @property
    def is_video(self) -> bool:
        return bool(self.times_s)

    @property
    def steps(self) -> int:
        return len(self.times_s)

    @property
    def step_tokens(self) -> int:
        return self.grid[0] * self.grid[1]


class Family(ABC):
    """Subclass this and pass an instance to `register_family`."""

    name: str
    model_type: str  # as in config.json
    num_frames: int  # the default
    frame_tokens = 256  # about how many a frame takes, to tell how much memory a video needs
    token_id_name = "video_token_id"  # the config's name for the id of a video's slots
    # Slots that are not patches: before each time step, and after the whole video.
    slots_before_step = 0
    slots_after_video = 0
    # Language models that the engine is known to run exactly.
    text_model_types: tuple[str, ...] = ("llama", "mistral", "qwen2", "qwen3")
    layer_types: tuple[str, ...] = ("full_attention",)
    has_experts = False
    takes_images = False
    min_frames = 1  # a video with fewer has its last frame repeated
    chat_template: str | None = None  # for checkpoints that bring none
    position_input_names: tuple[str, ...] = ()  # the processor's outputs that `positions` needs

    @abstractmethod
    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        """The rows and columns of patches in a time step, as the language model sees them."""

    def load_processor(self, name: str, hub: Mapping[str, Any]) -> Any:
        return AutoProcessor.from_pretrained(name, **hub)

    def frames_per_step(self, config: Any) -> int:
        return 1

    def video_options(self, config: Any, processor: Any, frames: int) -> dict[str, Any]:
        """Extra arguments for the processor, such as the size of a frame."""
        return {}

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        """The embeddings of these time steps' slots: [slots, D]."""
        pixels = inputs["pixel_values_videos"][:, steps.start : steps.stop]
        return self.embeddings(model.model.get_video_features(pixels, return_dict=True))

    def encode_image(self, model: Any, inputs: Inputs) -> Tensor:
        names = inspect.signature(model.get_image_features).parameters.keys() & inputs.keys()
        given = {name: inputs[name] for name in names}
        return self.embeddings(model.get_image_features(**given, return_dict=True))

    def embeddings(self, output: Any) -> Tensor:
        """Flatten the output of `get_video_features` or `get_image_features` to [slots, D]."""
        return torch.cat([part.reshape(-1, part.shape[-1]) for part in output.pooler_output])

    def positions(self, model: Any, token_ids: Tensor, layouts: Sequence[Layout]) -> Tensor:
        """Position ids [..., 1, P] for a prompt [P]."""
        return torch.arange(len(token_ids))[None]

    def decoder_inputs(self, is_slot: Tensor, extra: Tensor, width: int) -> dict[str, Any]:
        """Extra decoder arguments, for a family whose embeddings are wider than its language model.

        `extra` holds the surplus columns, [slots, ...], of the tokens that `is_slot` marks.
        """
        return {}
