"""A decoded frame as a player shows it."""

from typing import Any

import av
import numpy as np
from av.rational import AVRational
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from smartsight.media.stills import check_frame_size

_HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_TO_SDR = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}


class Display:
    """Gives every frame the size of the first, and at most `longest_side`."""

    def __init__(self, pixel_aspect: AVRational, longest_side: int | None) -> None:
        self._pixel_aspect = pixel_aspect or 1
        self._longest_side = longest_side or np.inf
        self._reformatter = VideoReformatter()  # reused: its HDR table takes a second to build
        self._size: tuple[int, int] | None = None
        self._matrix: NDArray[np.int32] | None = None

    def picture(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        width = max(round(frame.width * self._pixel_aspect), 1)
        check_frame_size(width, frame.height)
        scale = min(self._longest_side / max(width, frame.height), 1)
        width = max(round(width * scale), 1)
        height = max(round(frame.height * scale), 1)
        options: dict[str, Any] = {"interpolation": "AREA"} if scale < 1 else {}
        if frame.color_trc in _HDR:
            options |= _TO_SDR
        rgb = self._reformatter.reformat(frame, width, height, "rgb24", **options).to_ndarray()
        if self._size is None:
            self._size = width, height
            if (side_data := frame.side_data.get("DISPLAYMATRIX")) is not None:
                self._matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
        if self._size != (width, height):
            rgb = np.asarray(ImageOps.pad(Image.fromarray(rgb), self._size))
        return self._upright(rgb.astype(np.uint8, copy=False))

    def _upright(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Rotate and mirror by the display matrix, which moves (x, y) to (ax + cy, bx + dy)."""
        if self._matrix is None:
            return picture
        (a, b), (c, d) = self._matrix[:2, :2].tolist()
        if abs(b) > abs(a):
            picture = picture.swapaxes(0, 1)
            steps = [-1 if entry < 0 else 1 for entry in (b, c)]
        else:
            steps = [-1 if entry < 0 else 1 for entry in (d, a)]
        return picture[:: steps[0], :: steps[1]].copy()  # PyTorch refuses negative strides
