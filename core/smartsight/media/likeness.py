"""How much two pictures differ, told from their pixels alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.uint8]

_FINE_SIDE = 192
_NOISE = 10  # of 255; ordinary compression stays below it, and one small digit at 1080p does not


@dataclass(frozen=True)
class Appearance:
    layout: NDArray[np.float64]  # the mean colour of each of 8 by 8 regions
    colours: NDArray[np.float64]  # the share of each of 64 colours

    @classmethod
    def of(cls, picture: Picture) -> "Appearance":
        small = _shrunk(picture, 32)
        layout = small.reshape(8, 4, 8, 4, 3).mean((1, 3)) / 255
        colours = np.bincount((small // 64 @ [16, 4, 1]).ravel(), minlength=64) / 32**2
        return cls(layout, colours)

    def change_from(self, other: "Appearance") -> float:
        """From 0 to 1. Motion changes the layout and a flicker the colours. A cut changes both."""
        moved = abs(self.layout - other.layout).mean()
        return math.sqrt(moved * abs(self.colours - other.colours).sum() / 2)


def representatives(pictures: Sequence[Picture], count: int) -> tuple[list[int], float]:
    """The pictures that leave no other far from them all, and the most that one still differs.

    A brief scene or act is unlike the rest, so this picks it where even spacing would not.
    """
    looks = [Appearance.of(picture) for picture in pictures]
    changes = np.array([[one.change_from(other) for other in looks] for one in looks])

    def left_over(chosen: Sequence[int]) -> list[float]:
        return sorted(changes[list(chosen)].min(0).tolist(), reverse=True)

    best = min(combinations(range(len(looks)), count), key=left_over)
    return list(best), left_over(best)[0]


def still_since(steps: Sequence[Picture]) -> list[int]:
    """For each group of frames, the index of the group since which nothing but noise has changed.

    No small region may have changed, so a new word on a slide or a distant figure counts. Each is
    compared with the first of its run, so that slow changes add up.
    """
    fine = [np.stack([_shrunk(frame, _FINE_SIDE) for frame in step]) for step in steps]
    since = [0]
    for index in range(1, len(fine)):
        first, now = fine[since[-1]], fine[index]
        is_same = first.shape == now.shape and abs(first.astype(np.int16) - now).max() <= _NOISE
        since.append(since[-1] if is_same else index)
    return since


def _shrunk(picture: Picture, side: int) -> Picture:
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BOX))
