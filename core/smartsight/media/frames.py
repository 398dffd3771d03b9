"""Sampled frames."""

import base64
import io
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageStat

_BLOCK = 16


@dataclass(frozen=True, eq=False)
class Frames:
    """The frames that `Video.sample` returns. `Video` also accepts them as a source."""

    pixels: NDArray[np.uint8] = field(repr=False)  # [T, H, W, 3] RGB, as displayed
    times_s: tuple[float, ...]  # from the start of the whole video
    span_s: float  # the length of the range that the frames stand for
    duration_s: float  # of the whole video

    def are_featureless(self) -> bool:
        """Whether every frame is one colour, or noise."""
        return all(is_featureless(Image.fromarray(frame)) for frame in self.pixels)

    def thumbnails(self) -> NDArray[np.uint8]:
        """Four of the frames, evenly spaced and squeezed into squares as SigLIP takes them."""
        places = np.unique((np.arange(4) + 0.5) * len(self.pixels) // 4).astype(int)
        pictures = (Image.fromarray(self.pixels[place]) for place in places)
        squares = (picture.resize((224, 224), reducing_gap=3) for picture in pictures)
        return np.stack([np.asarray(square) for square in squares])

    def as_sheet(self) -> Frames:
        """Up to four frames in one picture, two by two. It costs a model as much as one frame."""
        height, width = (max(side // 2, 1) for side in self.pixels.shape[1:3])
        places = np.linspace(0, len(self.pixels) - 1, 4).round().astype(int)
        pictures = (Image.fromarray(self.pixels[at]).resize((width, height)) for at in places)
        tiles = np.stack([np.asarray(picture) for picture in pictures])
        sheet = tiles.reshape(2, 2, height, width, 3).swapaxes(1, 2)
        time_s = float(np.mean(self.times_s))
        return replace(self, pixels=sheet.reshape(1, 2 * height, 2 * width, 3), times_s=(time_s,))

    def preview(self, time_s: float) -> str:
        """The frame nearest to a time, as a small JPEG in base64."""
        picture = Image.fromarray(self.pixels[abs(np.subtract(self.times_s, time_s)).argmin()])
        picture.thumbnail((240, 240))
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=80)
        return base64.b64encode(file.getvalue()).decode()


def is_featureless(picture: Image.Image) -> bool:
    """Averaging blocks of pixels leaves a picture's contrast, and takes away that of noise."""
    if min(picture.size) < 2 * _BLOCK:
        return False
    width, height = (side - side % _BLOCK for side in picture.size)
    blocks = np.asarray(picture.reduce(_BLOCK, (0, 0, width, height)), np.float64)
    contrast = abs(blocks - blocks.mean((0, 1))).max((0, 1))
    return bool((contrast <= 2 + 0.7 * np.array(ImageStat.Stat(picture).stddev)).all())
