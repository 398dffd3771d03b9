"""Telling from their pixels that frames show one still picture."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.uint8]

_FINE_SIDE = 192
_THUMBNAIL_SIDE = 64
_NOISE = 10  # of 255; ordinary compression stays below it, and one small digit at 1080p does not
_CAMERA_NOISE = 16


def still_since(steps: Sequence[Picture]) -> list[int]:
    """For each group of frames, the index of the group since which nothing but noise has changed.

    No small region may have changed, so a new word on a slide or a distant figure counts. Each is
    compared with the first of its run, so that slow changes add up.
    """
    fine = [np.stack([_shrunk(frame) for frame in step]) for step in steps]
    since = [0]
    for index in range(1, len(fine)):
        first, now = fine[since[-1]], fine[index]
        is_same = first.shape == now.shape and abs(first.astype(np.int16) - now).max() <= _NOISE
        since.append(since[-1] if is_same else index)
    return since


def thumbnail(picture: Picture) -> Picture:
    return _shrunk(picture, _THUMBNAIL_SIDE)


def changed(before: Picture, after: Picture) -> NDArray[np.bool_]:
    """Where two thumbnails differ by more than noise and a flicker of light."""
    difference = after.astype(np.int16) - before
    flicker = np.clip(difference.mean(dtype=np.float32), -_NOISE, _NOISE)
    places: NDArray[np.bool_] = abs(difference - flicker) > _CAMERA_NOISE
    return places


def _shrunk(picture: Picture, side: int = _FINE_SIDE) -> Picture:
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BOX))
