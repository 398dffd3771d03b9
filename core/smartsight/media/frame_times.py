"""When a video's frames appear, and the rule that picks some."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smartsight.errors import VideoError

_ROUNDING_S = 1e-6


class Timeline(ABC):
    """A frame stays on screen until the next one. Its key is a number that grows with time."""

    duration_s: float

    @abstractmethod
    def on_screen(self, moment_s: float) -> int: ...

    @abstractmethod
    def starting_at(self, key: int, count: int) -> Sequence[int]:
        """This frame and those after it, `count` at most."""

    @abstractmethod
    def time_s(self, key: int) -> float: ...

    def pick(
        self, count: int, start_s: float, end_s: float | None, phase: float = 0.5
    ) -> tuple[list[int], float]:
        """Split a range into `count` equal parts and pick the frame `phase` of the way into each.

        Return the keys and the range's length. A range with too few frames gives each one once.
        """
        if start_s >= self.duration_s:
            raise VideoError(f"start_s={start_s:g} is past its end at {self.duration_s:.2f} s")
        end_s = self.duration_s if end_s is None else min(end_s, self.duration_s)
        span_s = end_s - start_s
        last_s = max(start_s + _ROUNDING_S, end_s - _ROUNDING_S)
        opening = self.starting_at(self.on_screen(start_s + _ROUNDING_S), count + 1)
        inside = [key for key in opening if self.time_s(key) <= last_s]
        if len(inside) <= count:
            return inside, span_s
        moments_s = start_s + (np.arange(count) + phase) * span_s / count + _ROUNDING_S
        return [self.on_screen(moment_s) for moment_s in moments_s.tolist()], span_s


@dataclass
class ListedTimeline(Timeline):
    """For frames whose times are all known. A key is an index."""

    times_s: NDArray[np.float64]
    duration_s: float

    def on_screen(self, moment_s: float) -> int:
        return max(int(np.searchsorted(self.times_s, moment_s, side="right")) - 1, 0)

    def starting_at(self, key: int, count: int) -> Sequence[int]:
        return range(len(self.times_s))[key : key + count]

    def time_s(self, key: int) -> float:
        return float(self.times_s[key])
