"""A video as shots with their image vectors, and as windows short enough for the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smartsight.base.control import Control
from smartsight.media import Video
from smartsight.media.likeness import Picture
from smartsight.models.image_text import ImageTextEncoder
from smartsight.timeline import cuts
from smartsight.timeline.segments import PICTURE_SIDE
from smartsight.timeline.vectors import Vectors, embed_segments, looks_of

# The model saw a fall in 10 s of video, was unsure in 30, and missed it in 60.
_LONGEST_SHOT_S = 10
_LONGEST_WINDOW_S = 12
# Cosines of SigLIP's vectors. Unrelated scenes have about 0.6, and a fixed camera's over 0.9.
_SAME_SCENE = 0.8
_COMPARED = 200  # windows


class Window(NamedTuple):
    """Some seconds of one scene, or a stretch of any length in which nothing changes."""

    start_s: float
    end_s: float
    is_still: bool
    motion: float
    vectors: Vectors  # of its shots

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Shots(NamedTuple):
    """A range's shots in order, as arrays that a file can hold."""

    spans_s: NDArray[np.float64]  # [N, 2]
    are_still: NDArray[np.bool_]
    motions: NDArray[np.float64]
    vectors: Vectors

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def windows(self) -> list[Window]:
        windows: list[Window] = []
        for span_s, is_still, motion, vector in zip(*self, strict=True):
            start_s, end_s = span_s.tolist()
            window = Window(start_s, end_s, bool(is_still), float(motion), vector[None])
            if windows and _belong_together(windows[-1], window):
                last = windows.pop()
                vectors = np.vstack([last.vectors, vector])
                window = Window(last.start_s, end_s, False, max(last.motion, motion), vectors)
            windows.append(window)
        return windows


def find_shots(video: Video, encoder: ImageTextEncoder, control: Control) -> Shots:
    """One pass over the range. A stretch that does not change is one shot, and is embedded once."""
    start_s, end_s, _ = video.extent(control)

    def pictured() -> Iterator[tuple[cuts.Shot, list[Picture]]]:
        scanned = video.scan(cuts.STEP_S, control, PICTURE_SIDE)
        for shot in _joined_if_still(cuts.shots(scanned, end_s, _LONGEST_SHOT_S, start_s)):
            yield replace(shot, pictures=[]), shot.pictures[: 1 if shot.is_still else None]

    def report(shot: cuts.Shot) -> None:
        control.checkpoint("scanning", int(shot.end_s - start_s), int(end_s - start_s))

    control.checkpoint("scanning", 0, int(end_s - start_s))
    shots, vectors = embed_segments(encoder, pictured(), report)
    spans_s = np.array([(shot.start_s, shot.end_s) for shot in shots]).round(6)
    are_still = np.array([shot.is_still for shot in shots])
    return Shots(spans_s, are_still, np.array([shot.motion for shot in shots]), vectors)


def count_scenes(windows: Sequence[Window]) -> float:
    """About 1 for a fixed camera, and the number of windows if no two look alike."""
    some = looks_of(np.stack([w.vectors[0] for w in windows[:: len(windows) // _COMPARED + 1]]))
    return float(len(some) ** 2 / (some @ some.T > _SAME_SCENE).sum())


def _joined_if_still(shots: Iterator[cuts.Shot]) -> Iterator[cuts.Shot]:
    held = next(shots)
    for shot in shots:
        if held.is_still and shot.repeats:
            held = replace(held, end_s=shot.end_s)
        else:
            yield held
            held = shot
    yield held


def _belong_together(window: Window, shot: Window) -> bool:
    is_short = shot.end_s - window.start_s <= _LONGEST_WINDOW_S
    is_alike = (looks_of(window.vectors) @ looks_of(shot.vectors[0])).max() > _SAME_SCENE
    # Two slides look alike, and each has to be read at its full size.
    return is_short and bool(is_alike) and not (window.is_still and shot.is_still)
