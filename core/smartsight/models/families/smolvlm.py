"""SmolVLM2: each frame is an image, with its time written before it."""

from typing import Any

from torch import Tensor

from smartsight.models.family import Family, Inputs


class SmolVLM(Family):
    name = "SmolVLM2"
    model_type = "smolvlm"
    num_frames = 8
    frame_tokens = 80
    token_id_name = "image_token_id"
    takes_images = True

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        vision = config.vision_config
        side = vision.image_size // vision.patch_size // config.scale_factor
        return side, side

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        frames = inputs["pixel_values"][:, steps.start : steps.stop]
        return self.encode_image(model, {"pixel_values": frames})
