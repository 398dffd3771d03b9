"""Qwen-VL and its kin: frames merge in pairs, and positions have a time, a row and a column."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoProcessor, Qwen2VLImageProcessor

from smartsight.models.family import Family, Inputs, Layout

_FRAME_PIXELS = 392 * 392  # the paper's resolution, kept as an area so that nothing is stretched
_IMAGE_TOKEN_TYPE = 1
_VIDEO_TOKEN_TYPE = 2


class Qwen2VL(Family):
    name = "Qwen2-VL"
    model_type = "qwen2_vl"
    text_model_types = ("qwen2_vl_text",)
    num_frames = 32
    frame_tokens = 98
    takes_images = True
    position_input_names = ("image_grid_thw", "video_grid_thw", "second_per_grid_ts")

    def load_processor(self, name: str, hub: Mapping[str, Any]) -> Any:
        # Video-R1 and other fine-tunes name a class of image processor that no longer exists.
        images = Qwen2VLImageProcessor.from_pretrained(name, **hub)
        return AutoProcessor.from_pretrained(name, image_processor=images, **hub)

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        _, rows, columns = inputs["video_grid_thw"][0].tolist()
        merge = config.vision_config.spatial_merge_size
        return rows // merge, columns // merge

    def frames_per_step(self, config: Any) -> int:
        return int(config.vision_config.temporal_patch_size)

    def video_options(self, config: Any, processor: Any, frames: int) -> dict[str, Any]:
        limit = self._pixel_limit(frames)
        default = processor.video_processor.size
        size = {edge: min(default[edge], limit) for edge in ("shortest_edge", "longest_edge")}
        return {"size": size, "cap_pixels_per_frame": False}

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        # The encoder never attends across time steps, so any run of them can go alone.
        _, rows, columns = inputs["video_grid_thw"][0].tolist()
        patches = inputs["pixel_values_videos"].unflatten(0, (-1, rows * columns))
        grid = inputs["video_grid_thw"].new_tensor([[len(steps), rows, columns]])
        chosen = patches[steps.start : steps.stop].flatten(0, 1)
        return self.embeddings(model.get_video_features(chosen, grid, return_dict=True))

    def positions(self, model: Any, token_ids: Tensor, layouts: Sequence[Layout]) -> Tensor:
        if not layouts:
            return super().positions(model, token_ids, layouts)
        given = [layout.position_inputs for layout in layouts]
        inputs = {
            name: torch.cat([tensors[name] for tensors in given if name in tensors])
            for name in {name for tensors in given for name in tensors}
        }
        token_types = (token_ids == model.config.video_token_id) * _VIDEO_TOKEN_TYPE
        token_types += (token_ids == model.config.image_token_id) * _IMAGE_TOKEN_TYPE
        rope_index = model.model.get_rope_index(token_ids[None], token_types[None], **inputs)
        positions: Tensor = rope_index[0]
        return positions

    def _pixel_limit(self, frames: int) -> int:
        return _FRAME_PIXELS


class LlavaOneVision15(Qwen2VL):
    """It takes frames as Qwen2-VL does, but one to a time step, and with plain positions."""

    name = "LLaVA-OneVision-1.5"
    model_type = "llava_onevision1_5"
    text_model_types = ("qwen3",)
    frame_tokens = 196

    positions = Family.positions

    def frames_per_step(self, config: Any) -> int:
        return 1


class Qwen25VL(Qwen2VL):
    """Video-R1 and VideoChat-R1 are fine-tunes of it."""

    name = "Qwen2.5-VL"
    model_type = "qwen2_5_vl"
    text_model_types = ("qwen2_5_vl_text",)


class Qwen3VL(Qwen2VL):
    """It also adds features from inside the encoder to the first decoder layers' outputs."""

    name = "Qwen3-VL"
    model_type = "qwen3_vl"
    text_model_types = ("qwen3_vl_text",)
    min_frames = 2

    def embeddings(self, output: Any) -> Tensor:
        levels = output.pooler_output, *output.deepstack_features
        return torch.cat([torch.cat(parts) for parts in levels], dim=1)

    def decoder_inputs(self, is_slot: Tensor, extra: Tensor, width: int) -> dict[str, Any]:
        return {"visual_pos_masks": is_slot[None], "deepstack_visual_embeds": extra.split(width, 1)}

    def _pixel_limit(self, frames: int) -> int:
        return _FRAME_PIXELS * (frames + frames % 2)  # here the limit is on the whole video


class Qwen3VLMoe(Qwen3VL):
    name = "Qwen3-VL with experts"
    model_type = "qwen3_vl_moe"
    text_model_types = ("qwen3_vl_moe_text",)
    has_experts = True


class Qwen35(Qwen3VL):
    """Three layers in four are recurrent. Only the encoder's last features are used."""

    name = "Qwen3.5"
    model_type = "qwen3_5"
    text_model_types = ("qwen3_5_text",)
    layer_types = "full_attention", "linear_attention"

    embeddings = Family.embeddings
    decoder_inputs = Family.decoder_inputs


class Qwen35Moe(Qwen35):
    name = "Qwen3.5 with experts"
    model_type = "qwen3_5_moe"
    text_model_types = ("qwen3_5_moe_text",)
    has_experts = True
