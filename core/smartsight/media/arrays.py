"""Frames given as arrays, tensors, pictures or a decord reader."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as pil
from PIL.ImageOps import exif_transpose

from smartsight.errors import VideoError
from smartsight.media.frame_times import ListedTimeline

_decord_lock = threading.Lock()  # a reader has one position, and several `Video`s may share it


class DecordFrames:
    """An open `decord.VideoReader`. Only the frames that are sampled are decoded."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader
        with _decord_lock:
            spans_s = np.asarray(reader.get_frame_timestamp(range(len(reader))), np.float64)
        # decord's times are float32, which would put a frame a microsecond to the wrong side.
        spans_s = (spans_s - spans_s[0, 0]).round(4)
        self.timeline = ListedTimeline(spans_s[:, 0], float(spans_s[-1, 1]))

    def __len__(self) -> int:
        return len(self.timeline.times_s)

    def __getitem__(self, indices: Sequence[int]) -> NDArray[np.uint8]:
        try:
            with _decord_lock:
                batch = self.reader.get_batch(list(indices))
        except Exception as error:  # decord's error class derives directly from Exception
            raise VideoError(f"decord failed: {str(error).splitlines()[0]}") from error
        return as_frames(batch)


def as_frames(frames: Any) -> NDArray[np.uint8]:
    """[T, H, W, 3], from an array, a tensor or a list of pictures, with channels first or last."""
    given = type(frames).__name__
    if isinstance(frames, list | tuple):
        frames = [_as_array(frame) for frame in frames]
        if len(sizes := {frame.shape for frame in frames}) > 1:
            raise VideoError(f"Cannot read frames of different sizes: {sorted(sizes)}.")
    array = _as_array(frames)
    if array.ndim == 4 and array.shape[1] == 3 and array.shape[3] != 3:
        array = array.transpose(0, 2, 3, 1)
    if array.dtype != np.uint8 or array.ndim != 4 or array.shape[-1] != 3 or not array.size:
        raise VideoError(
            "A video is a path, a URL, bytes, or RGB frames as uint8 [T, H, W, 3] or [T, 3, H, W]; "
            f"got {given} of dtype {array.dtype} and shape {list(array.shape)}."
        )
    return array


def as_displayed(picture: pil.Image) -> NDArray[np.uint8]:
    """Return the picture as upright RGB, with white behind its transparent parts."""
    picture = exif_transpose(picture)
    if picture.mode.startswith("I;16"):  # Pillow would clip these to eight bits, not scale them
        picture = pil.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    white = pil.new("RGBA", picture.size, "white")
    return np.array(pil.alpha_composite(white, picture.convert("RGBA")).convert("RGB"))


def _as_array(thing: Any) -> NDArray[Any]:
    if isinstance(thing, pil.Image):
        return as_displayed(thing)
    if hasattr(thing, "asnumpy"):  # a decord array
        thing = thing.asnumpy()
    elif hasattr(thing, "detach"):  # a tensor, on any device; NumPy has no bfloat16
        thing = (thing.float() if thing.is_floating_point() else thing).detach().cpu()
    try:
        return np.asarray(thing)
    except ValueError as error:
        raise VideoError("Cannot read frames whose rows differ in length.") from error
