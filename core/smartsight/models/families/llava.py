"""The LLaVA video models: one unbroken run of slots for a video."""

from typing import Any

from torch import Tensor

from smartsight.models.family import Family, Inputs

# The form that Video-LLaVA's authors give: "USER: <video>\nWhy is it funny? ASSISTANT:".
_VICUNA_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '' if message.role == 'system' else message.role | upper + ': ' }}"
    "{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<' + part.type + '>\n' }}"
    "{% endfor %}"
    "{{ eos_token if message.role == 'assistant' else ' ' }}"
    "{% endfor %}"
    "{{ 'ASSISTANT:' if add_generation_prompt }}"
)


class LlavaNextVideo(Family):
    name = "LLaVA-NeXT-Video"
    model_type = "llava_next_video"
    frame_tokens = 144
    num_frames = 32
    takes_images = True

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        side = _patches_across(config) // config.spatial_pool_stride
        return side, side


class VideoLlava(Family):
    name = "Video-LLaVA"
    model_type = "video_llava"
    num_frames = 8  # what it was trained on; 16 would not fit its context
    slots_before_step = 1  # CLS
    takes_images = True
    chat_template = _VICUNA_TEMPLATE

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        return _patches_across(config), _patches_across(config)

    def encode_image(self, model: Any, inputs: Inputs) -> Tensor:
        pixels = inputs["pixel_values" if "pixel_values" in inputs else "pixel_values_images"]
        return self.embeddings(model.model.get_image_features(pixels, return_dict=True))


class LlavaOneVision(Family):
    name = "LLaVA-OneVision"
    model_type = "llava_onevision"
    frame_tokens = 196
    num_frames = 32
    slots_after_video = 1  # a newline
    takes_images = True

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        side = (_patches_across(config) + 1) // 2
        return side, side

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        embeddings = super().encode(model, inputs, steps)
        ends_video = steps.stop == inputs["pixel_values_videos"].shape[1]
        return embeddings if ends_video else embeddings[:-1]


def _patches_across(config: Any) -> int:
    return int(config.vision_config.image_size // config.vision_config.patch_size)
