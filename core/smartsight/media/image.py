"""A still picture beside the videos."""

import os
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image as pil

from smartsight.media.medium import Medium
from smartsight.media.sources import File, describe, open_file, resolve
from smartsight.media.stills import read_picture

ImageSource = str | os.PathLike[str] | bytes | IO[bytes] | NDArray[np.uint8] | pil.Image


class Image(Medium):
    """A still picture in a message: `Message("user", [Image("cat.jpg"), "What is this?"])`.

    Args:
        source: A path, a URL, a file or its bytes, a PIL image, or RGB as uint8 [H, W, 3].
    """

    def __init__(self, source: ImageSource) -> None:
        is_picture = isinstance(source, pil.Image) or hasattr(source, "shape")
        self.source = resolve([source] if is_picture else source)

    def __repr__(self) -> str:
        return f"Image({describe(self.source)})"

    @property
    def pixels(self) -> NDArray[np.uint8]:
        """The picture as upright RGB, uint8 [H, W, 3]."""
        with self._naming_errors():
            source = self._local()
            if not isinstance(source, File):
                return np.array(source[[0]][0])
            with open_file(source) as file:
                return read_picture(file)
