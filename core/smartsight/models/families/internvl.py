"""InternVL3 and 3.5: each frame is an image, with its number written before it."""

from typing import Any

from torch import Tensor

from smartsight.models.family import Family, Inputs


class InternVL(Family):
    name = "InternVL3"
    model_type = "internvl"
    num_frames = 32
    token_id_name = "image_token_id"
    takes_images = True

    def grid(self, config: Any, inputs: Inputs) -> tuple[int, int]:
        vision = config.vision_config
        side = int(vision.image_size[0] // vision.patch_size[0] * config.downsample_ratio)
        return side, side

    def video_options(self, config: Any, processor: Any, frames: int) -> dict[str, Any]:
        # The video processor's own size and normalisation are not those that the encoder takes.
        height, width = config.vision_config.image_size
        images = processor.image_processor
        return {
            "size": {"height": height, "width": width},
            "image_mean": images.image_mean,
            "image_std": images.image_std,
        }

    def encode(self, model: Any, inputs: Inputs, steps: range) -> Tensor:
        frames = inputs["pixel_values"][steps.start : steps.stop]
        return self.encode_image(model, {"pixel_values": frames})
