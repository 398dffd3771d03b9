"""A video's shots, found in one pass that keeps only the last few in memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.uint8]

STEP_S = 0.2  # between the frames that are compared, and so the precision of a cut
SHORTEST_S = 2.0
_SECONDS_PER_PICTURE = 4
# Each shot costs a picture, so where a video cuts faster than that, its weakest cuts are dropped.
_ALWAYS_ALLOWED = 10
_FLOOR = 0.1  # a cut changes the picture by more than this
_RATIO = 2  # and by this many times the median change around it
_AROUND = 3  # frames on each side that make up that median


@dataclass(frozen=True)
class Shot:
    start_s: float
    end_s: float
    pictures: list[Picture]  # `picture_count` of them, evenly spaced


@dataclass(frozen=True)
class _Look:
    time_s: float
    picture: Picture
    change: float  # from the previous frame


def picture_count(length_s: float) -> int:
    return max(round(length_s / _SECONDS_PER_PICTURE), 1)


def shots(
    pictures: Iterable[tuple[float, Picture]], duration_s: float, longest_s: float
) -> Iterator[Shot]:
    """Yield shots that cover the video. One that is longer than `longest_s` is split evenly."""
    start_s = 0.0
    looks = []
    for look in _looks(pictures):
        looks.append(look)
        if look.time_s - start_s > 2 * longest_s + 2 * SHORTEST_S:
            # Hold back the latest ranges: a stronger cut just ahead may still replace their end.
            ranges = _ranges(looks, start_s, look.time_s, longest_s)
            settled = [(start, end) for start, end in ranges if end <= look.time_s - 2 * SHORTEST_S]
            yield from (_shot(looks, *span) for span in settled)
            start_s = settled[-1][1]
            del looks[: max(sum(kept.time_s < start_s for kept in looks) - _AROUND, 0)]
    yield from (_shot(looks, *span) for span in _ranges(looks, start_s, duration_s, longest_s))


def _looks(pictures: Iterable[tuple[float, Picture]]) -> Iterator[_Look]:
    """Motion changes the layout and a flicker the colours. A cut changes both."""
    before = None
    for time_s, picture in pictures:
        small = np.asarray(Image.fromarray(picture).resize((32, 32), Image.Resampling.BOX))
        layout = small.reshape(8, 4, 8, 4, 3).mean((1, 3)) / 255
        colours = np.bincount((small // 64 @ [16, 4, 1]).ravel(), minlength=64) / 32**2
        before = before or (layout, colours)
        change = abs(layout - before[0]).mean() * abs(colours - before[1]).sum() / 2
        before = layout, colours
        yield _Look(time_s, picture, math.sqrt(change))


def _ranges(
    looks: Sequence[_Look], start_s: float, end_s: float, longest_s: float
) -> list[tuple[float, float]]:
    bounds = [start_s, end_s]
    changes = [look.change for look in looks]
    most = max(int((end_s - start_s) / _SECONDS_PER_PICTURE), _ALWAYS_ALLOWED)
    for at in sorted(range(len(looks)), key=lambda at: -changes[at]):
        if changes[at] <= _FLOOR or len(bounds) > most:
            break
        around = changes[max(at - _AROUND, 0) : at] + changes[at + 1 : at + 1 + _AROUND]
        time_s = looks[at].time_s
        has_room = min(abs(time_s - bound) for bound in bounds) > SHORTEST_S - STEP_S
        if time_s > start_s and has_room and changes[at] > _RATIO * np.median(around):
            bounds.append(time_s)
    ranges: list[tuple[float, float]] = []
    for start, end in pairwise(sorted(bounds)):
        parts = math.ceil((end - start) / longest_s)
        ranges += pairwise(np.linspace(start, end, parts + 1).tolist())
    return ranges


def _shot(looks: Sequence[_Look], start_s: float, end_s: float) -> Shot:
    count = picture_count(end_s - start_s)
    moments_s = start_s + (np.arange(count) + 0.5) * (end_s - start_s) / count
    after = np.searchsorted([look.time_s for look in looks], moments_s, side="right")
    return Shot(start_s, end_s, [looks[max(at - 1, 0)].picture for at in after])
