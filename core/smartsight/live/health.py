"""Telling that a camera sends pictures and shows nothing: it is covered, or frozen."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from smartsight.live.feed import Tick
from smartsight.media.frames import is_featureless
from smartsight.media.likeness import Picture
from smartsight.moments import Reason

EDGE = 1 / 8  # of the picture's height, at its top and bottom
_COVERED_S = 3
_FROZEN_S = 10
_DARK = 28  # of 255
_MOSTLY = 98  # per cent of the picture
_SAME = 2  # of 255; a sensor's noise is more, and so is the least movement


@dataclass
class Health:
    _covered_since_s: float | None = None
    _unchanged: Tick | None = None

    def trouble(self, tick: Tick) -> tuple[Reason, float] | None:
        """What has been wrong for long enough to tell, and since when."""
        if not is_covered(tick.picture):
            self._covered_since_s = None
        elif self._covered_since_s is None:
            self._covered_since_s = tick.time_s
        if not (self._unchanged and _is_same(self._unchanged.picture, tick.picture)):
            self._unchanged = tick
        if (since_s := self._covered_since_s) is not None:
            return ("covered", since_s) if tick.time_s - since_s >= _COVERED_S else None
        since_s = self._unchanged.time_s
        return ("frozen", since_s) if tick.time_s - since_s >= _FROZEN_S else None


def is_covered(picture: Picture) -> bool:
    """The top and bottom are left out, since a camera writes the time there whatever it sees."""
    edge = int(len(picture) * EDGE)
    middle = Image.fromarray(picture[edge : len(picture) - edge])
    # Averaging takes away the noise that a sensor has in the dark.
    is_dark = np.percentile(np.asarray(middle.reduce(8)), _MOSTLY) < _DARK
    return bool(is_dark) or is_featureless(middle)


def _is_same(first: Picture, other: Picture) -> bool:
    if first.shape != other.shape:
        return False
    return bool(abs(first[::2, ::2].astype(np.int16) - other[::2, ::2]).max() <= _SAME)
