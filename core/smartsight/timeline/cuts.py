"""A video's shots, found in one pass that keeps only the last few in memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from PIL import Image

from smartsight.media.likeness import Picture, changed, thumbnail

STEP_S = 0.2  # between the frames that are compared, and so the precision of a cut
SHORTEST_S = 2.0
_SECONDS_PER_PICTURE = 4
# Each shot costs a picture, so where a video cuts faster than that, its weakest cuts are dropped.
_ALWAYS_ALLOWED = 10
_FLOOR = 0.1  # a cut changes the picture by more than this
_RATIO = 2  # and by this many times the median change around it
_AROUND = 3  # frames on each side that make up that median
# A new slide changes only its few words, but does so at once, between two still pictures.
_SLIDE_FLOOR = 0.002
_SLIDE_RATIO = 8


@dataclass(frozen=True)
class Shot:
    start_s: float
    end_s: float
    pictures: list[Picture]  # `picture_count` of them, evenly spaced
    motion: float  # the largest share of the picture that changes from one frame to the next
    is_still: bool  # nothing changes after its first frame
    repeats: bool  # nor in its first frame


@dataclass(frozen=True)
class _Look:
    time_s: float
    picture: Picture
    change: float  # from the previous frame
    moved: float  # the share of the picture that differs from the previous frame
    is_new: bool  # it differs from the last frame that was new, so slow changes add up


def picture_count(length_s: float) -> int:
    return max(round(length_s / _SECONDS_PER_PICTURE), 1)


def shots(
    pictures: Iterable[tuple[float, Picture]], end_s: float, longest_s: float, start_s: float = 0
) -> Iterator[Shot]:
    """Yield shots that cover a range. One that is longer than `longest_s` is split evenly."""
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
    yield from (_shot(looks, *span) for span in _ranges(looks, start_s, end_s, longest_s))


def _looks(pictures: Iterable[tuple[float, Picture]]) -> Iterator[_Look]:
    """Motion changes the layout and a flicker the colours. A cut changes both."""
    before = last_new = None
    for time_s, picture in pictures:
        fine = thumbnail(picture)
        small = np.asarray(Image.fromarray(fine).reduce(2))
        layout = small.reshape(8, 4, 8, 4, 3).mean((1, 3)) / 255
        colours = np.bincount((small // 64 @ [16, 4, 1]).ravel(), minlength=64) / 32**2
        before = before or (layout, colours, fine)
        change = abs(layout - before[0]).mean() * abs(colours - before[1]).sum() / 2
        moved = float(changed(before[2], fine).mean())
        if is_new := last_new is None or bool(changed(last_new, fine).any()):
            last_new = fine
        before = layout, colours, fine
        yield _Look(time_s, picture, math.sqrt(change), moved, is_new)


def _ranges(
    looks: Sequence[_Look], start_s: float, end_s: float, longest_s: float
) -> list[tuple[float, float]]:
    bounds = [start_s, end_s]
    strengths = [_strength_of_cut(looks, at) for at in range(len(looks))]
    most = max(int((end_s - start_s) / _SECONDS_PER_PICTURE), _ALWAYS_ALLOWED)
    for at in sorted(range(len(looks)), key=lambda at: -strengths[at]):
        if not strengths[at] or len(bounds) > most:
            break
        time_s = looks[at].time_s
        has_room = min(abs(time_s - bound) for bound in bounds) > SHORTEST_S - STEP_S
        if time_s > start_s and has_room:
            bounds.append(time_s)
    ranges: list[tuple[float, float]] = []
    for start, end in pairwise(sorted(bounds)):
        parts = math.ceil((end - start) / longest_s)
        ranges += pairwise(np.linspace(start, end, parts + 1).tolist())
    return ranges


def _strength_of_cut(looks: Sequence[_Look], at: int) -> float:
    """Zero where there is no cut. A change of slide is weaker than any other."""
    look = looks[at]
    around = [*looks[max(at - _AROUND, 0) : at], *looks[at + 1 : at + 1 + _AROUND]]
    if not around:
        return 0
    if look.change > _FLOOR and look.change > _RATIO * median(other.change for other in around):
        return look.change
    # One neighbour may have moved too, as in a short fade.
    calm = sorted(other.moved for other in around)[-2:][0]
    return _FLOOR * look.moved if look.moved > max(_SLIDE_FLOOR, _SLIDE_RATIO * calm) else 0


def _shot(looks: Sequence[_Look], start_s: float, end_s: float) -> Shot:
    count = picture_count(end_s - start_s)
    moments_s = start_s + (np.arange(count) + 0.5) * (end_s - start_s) / count
    after = np.searchsorted([look.time_s for look in looks], moments_s, side="right")
    inside = [look for look in looks if start_s <= look.time_s < end_s]
    are_new = [look.is_new for look in inside]
    motion = max((look.moved for look in inside[1:]), default=0)
    pictures = [looks[max(at - 1, 0)].picture for at in after]
    return Shot(start_s, end_s, pictures, motion, not any(are_new[1:]), not any(are_new))
