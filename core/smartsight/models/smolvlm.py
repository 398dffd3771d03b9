"""SmolVLM2: each frame is an image, with its time written before it."""

from typing import Any

from torch import Tensor

from smartsight.models.family import Family, Inputs


class SmolVLM(Family):
    name = "SmolVLM2"
    model_type = "smolvlm"
    num_frames = 8
    token_id_name = "image_token_id"

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        vision = config.vision_config
        side = vision.image_size // vision.patch_size // config.scale_factor
        return side, side

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        pixels = inputs["pixel_values"][:, steps.start : steps.stop].to(model.device)
        features: Tensor = model.get_image_features(pixels, return_dict=True).pooler_output[0]
        return features
