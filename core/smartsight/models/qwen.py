"""Qwen2.5-VL: frames merge in pairs, and positions have a time, a row and a column."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from smartsight.models.family import Family, Inputs, VideoLayout

_FRAME_PIXELS = 392 * 392  # the paper's resolution, kept as an area so that nothing is stretched
_VIDEO_TOKEN_TYPE = 2


class Qwen25VL(Family):
    name = "Qwen2.5-VL"
    model_type = "qwen2_5_vl"
    num_frames = 32
    token_id_name = "video_token_id"
    position_input_names = ("video_grid_thw", "second_per_grid_ts")

    def processor_options(self, processor: Any) -> dict[str, Any]:
        size = processor.video_processor.size
        return {
            "size": {
                edge: min(size[edge], _FRAME_PIXELS) for edge in ("shortest_edge", "longest_edge")
            },
            "cap_pixels_per_frame": False,
        }

    def frames_per_step(self, config: Any) -> int:
        return int(config.vision_config.temporal_patch_size)

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        _, rows, columns = inputs["video_grid_thw"][0].tolist()
        merge = config.vision_config.spatial_merge_size
        return rows // merge, columns // merge

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        # The encoder never attends across time steps, so any run of them can go alone.
        _, rows, columns = inputs["video_grid_thw"][0].tolist()
        patches = inputs["pixel_values_videos"].unflatten(0, (-1, rows * columns))
        output = model.get_video_features(
            patches[steps.start : steps.stop].flatten(0, 1).to(model.device),
            torch.tensor([[len(steps), rows, columns]], device=model.device),
            return_dict=True,
        )
        features: Tensor = output.pooler_output[0]
        return features

    def positions(self, model: Any, token_ids: Tensor, videos: Sequence[VideoLayout]) -> Tensor:
        if not videos:
            return super().positions(model, token_ids, videos)
        inputs = {
            name: torch.cat([video.position_inputs[name] for video in videos])
            for name in self.position_input_names
        }
        token_types = (token_ids == model.config.video_token_id) * _VIDEO_TOKEN_TYPE
        index = model.model.get_rope_index(token_ids[None], token_types[None], **inputs)
        positions: Tensor = index[0]
        return positions
