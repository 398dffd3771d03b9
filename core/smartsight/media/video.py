"""A video, or a range of one."""

import copy
import math
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smartsight.base.control import Control
from smartsight.base.limits import MAX_SAMPLE_BYTES
from smartsight.errors import VideoError
from smartsight.media.arrays import DecordFrames
from smartsight.media.container import main_stream, open_container
from smartsight.media.frame_times import ListedTimeline, Timeline
from smartsight.media.frames import Frames
from smartsight.media.medium import Medium
from smartsight.media.reader import open_reader
from smartsight.media.sources import File, Source, describe, resolve
from smartsight.media.stills import FrameFiles
from smartsight.media.subtitles import Cue

VideoSource = (
    str | os.PathLike[str] | bytes | IO[bytes] | NDArray[np.uint8] | Sequence[Any] | Frames
)

_Read = Callable[[Sequence[int]], Iterator[NDArray[np.uint8]]]


class Extent(NamedTuple):
    """A video's range in seconds, cut to the video's end."""

    start_s: float
    end_s: float
    duration_s: float  # of the whole video

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Words(NamedTuple):
    """What is said and what is written on screen."""

    speech: Sequence[Cue]
    screen: Sequence[Cue] | None  # None if it has still to be read


class Video(Medium):
    """A video, or a range of one: `Video("clip.mp4", start_s=10, end_s=20)`. It is read lazily.

    Args:
        source: A path, a URL, a file or its bytes, a `decord.VideoReader`, or frames, as RGB
            pixels or the paths of pictures.
        start_s, end_s: The range in seconds; by default the whole video.
        fps: The rate of plain frames, which have no times; by default 1.
    """

    def __init__(
        self,
        source: VideoSource | Source,
        *,
        start_s: float | None = None,
        end_s: float | None = None,
        fps: float | None = None,
    ) -> None:
        self._sampled = source if isinstance(source, Frames) else None
        self.source = resolve(source.pixels if isinstance(source, Frames) else source)
        self._held: tuple[tuple[Hashable, ...], Frames] | None = None
        self.words: Words | None = None  # if they are known already, as a library knows them
        self.start_s = _number("start_s", start_s) or 0.0
        self.end_s = _number("end_s", end_s)
        self.fps = _number("fps", fps)
        if self.end_s is not None and self.end_s <= self.start_s:
            raise VideoError(f"end_s={self.end_s:g} is not after start_s={self.start_s:g}.")
        has_times = self._sampled or not isinstance(self.source, np.ndarray | FrameFiles)
        if fps is not None and has_times:
            raise VideoError("fps is for plain frames; this video has its own times.")
        if self.fps == 0:
            raise VideoError("fps must be above zero.")
        if self._sampled and (self.start_s or self.end_s):
            raise VideoError("Frames are already sampled; give the range when sampling them.")

    def __repr__(self) -> str:
        return f"Video({describe(self.source)}, start_s={self.start_s}, end_s={self.end_s})"

    @property
    def name(self) -> str:
        """A name that is safe to show: a file's name without its folder, or a URL's origin."""
        if isinstance(self.source, Path):
            return self.source.name
        return f"Video {describe(self.source)}"

    @property
    def timing(self) -> tuple[object, ...]:
        """Whatever decides, beside the source, which frames are sampled and at what times."""
        given = self._sampled
        times = (tuple(given.times_s), given.span_s, given.duration_s) if given else ()
        return self.start_s, self.end_s, self.fps, *times

    def within(self, start_s: float | None, end_s: float | None) -> Video:
        """The part of this video's range that lies between two times."""
        if start_s is None and end_s is None:
            return self
        ends = [end for end in (self.end_s, _number("end_s", end_s)) if end is not None]
        start_s = max(self.start_s, _number("start_s", start_s) or 0)
        end_s = min(ends, default=None)
        part = Video(self._sampled or self.source, start_s=start_s, end_s=end_s, fps=self.fps)
        return part.with_words(self.words)

    def with_words(self, words: Words | None) -> Video:
        """A copy whose speech and screen text are these, so that they are not read again."""
        known = copy.copy(self)
        known.words = words
        return known

    @property
    def is_sampled(self) -> bool:
        """Whether its source is `Frames`, which someone has already chosen."""
        return self._sampled is not None

    def extent(self, control: Control | None = None) -> Extent:
        """Return the range and the video's length. No frame is decoded."""
        if given := self._sampled:
            margin_s = (given.span_s - (given.times_s[-1] - given.times_s[0])) / 2
            start_s = max(given.times_s[0] - max(margin_s, 0), 0)
            return Extent(start_s, max(start_s + given.span_s, given.times_s[-1]), given.duration_s)
        if self._held and self._held[0][-1] == self.stamp():
            held = self._held[1]
            return Extent(self.start_s, self.start_s + held.span_s, held.duration_s)
        with self._naming_errors(), self._opened(control or Control(), None) as (timeline, _):
            _, span_s = timeline.pick(1, self.start_s, self.end_s)
            return Extent(self.start_s, self.start_s + span_s, timeline.duration_s)

    def scan(
        self, step_s: float, control: Control, longest_side: int
    ) -> Iterator[tuple[float, NDArray[np.uint8]]]:
        """Yield the range's frames about `step_s` apart, each with its time, in one pass."""
        start_s, end_s, _ = self.extent(control)
        source = self._local(control)
        if isinstance(source, File):
            with self._naming_errors(), open_reader(source, control, longest_side) as reader:
                for time_s, frame in reader.scan(step_s, start_s, end_s):
                    yield max(time_s, start_s), reader.display.picture(frame)
            return
        with self._naming_errors(), self._opened(control, None) as (timeline, read):
            keys = sorted({*map(timeline.on_screen, np.arange(start_s, end_s, step_s).tolist())})
            for key, picture in zip(keys, read(keys), strict=True):
                control.raise_if_stopped()
                yield max(timeline.time_s(key), start_s), picture

    def pictures_at(
        self, times_s: Sequence[float], control: Control, longest_side: int
    ) -> Iterator[NDArray[np.uint8]]:
        """Yield the frame that is on screen at each of these ascending times."""
        with self._naming_errors(), self._opened(control, longest_side) as (timeline, read):
            yield from read([timeline.on_screen(time_s) for time_s in times_s])

    def check(self) -> None:
        """Raise `VideoError` unless a local source opens as a video. Reads the header only."""
        if isinstance(self.source, File):
            with self._naming_errors(), open_container(self.source) as container:
                main_stream(container)

    def count(self, most: int, control: Control | None = None) -> int:
        """Return how many frames `sample(most)` would give, without decoding any."""
        with self._naming_errors(), self._opened(control or Control(), None) as (timeline, _):
            return len(timeline.pick(most, self.start_s, self.end_s)[0])

    def sample(
        self,
        count: int,
        control: Control | None = None,
        phase: float = 0.5,
        longest_side: int | None = None,
    ) -> Frames:
        """Return evenly spaced frames and their times: `Video("clip.mp4").sample(8).pixels`.

        Args:
            count: How many frames. A range with fewer gives each frame once.
            control: Reports progress, and can cancel the reading.
            phase: Where each frame lies in its share of the range, from 0 to 1.
            longest_side: A file's frames are scaled down to this many pixels.
        """
        if self._held and self._held[0] == (count, phase, longest_side, self.stamp()):
            return self._held[1]
        control = control or Control()
        with self._naming_errors():
            if count < 1:
                raise VideoError(f"the number of frames must be 1 or more, not {count}")
            with self._opened(control, longest_side) as (timeline, read):
                keys, span_s = timeline.pick(count, self.start_s, self.end_s, phase)
                pixels = _gather(read(keys), len(keys), control)
        if given := self._sampled:
            times_s = tuple(given.times_s[key] for key in keys)
            return Frames(pixels, times_s, given.span_s, given.duration_s)
        return Frames(pixels, tuple(map(timeline.time_s, keys)), span_s, timeline.duration_s)

    def with_sample(self, count: int, control: Control, longest_side: int) -> Video:
        """A copy that has this sample ready, for as long as the source stays as it is."""
        held = copy.copy(self)
        key = count, 0.5, longest_side, self.stamp()
        held._held = key, self.sample(count, control, 0.5, longest_side)
        return held

    def _asdict(self) -> dict[str, Any]:
        if self._sampled:
            return {"source": self._sampled}
        return super()._asdict() | {"start_s": self.start_s, "end_s": self.end_s, "fps": self.fps}

    @contextmanager
    def _opened(
        self, control: Control, longest_side: int | None
    ) -> Iterator[tuple[Timeline, _Read]]:
        source = self._local(control)
        if isinstance(source, File):
            with open_reader(source, control, longest_side) as reader:
                yield reader.timeline, reader.pictures
            return
        if isinstance(source, DecordFrames):
            timeline = source.timeline
        else:  # sampled frames are evenly spaced already, so they too are picked by position
            fps = self.fps or 1.0
            timeline = ListedTimeline(np.arange(len(source)) / fps, len(source) / fps)
        yield timeline, lambda keys: (source[[key]][0] for key in keys)


def _number(name: str, value: float | str | None) -> float | None:
    """Prompt templates turn numbers into strings, so those count too."""
    if value is None:
        return None
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise VideoError(f"{name} must be a number, zero or more; got {value!r}.")
    return number


def _gather(
    pictures: Iterator[NDArray[np.uint8]], count: int, control: Control
) -> NDArray[np.uint8]:
    first = next(pictures)
    if count * first.nbytes > MAX_SAMPLE_BYTES:
        raise VideoError(
            f"{count} frames of {first.shape[1]} by {first.shape[0]} are past the limit of "
            f"{MAX_SAMPLE_BYTES:,} bytes; {MAX_SAMPLE_BYTES // first.nbytes} would fit"
        )
    pixels = np.empty((count, *first.shape), np.uint8)
    for index, picture in enumerate(chain([first], pictures)):
        if picture.shape != first.shape:
            sizes = " and ".join(f"{p.shape[1]} by {p.shape[0]}" for p in (first, picture))
            raise VideoError(f"its frames have different sizes, such as {sizes}")
        pixels[index] = picture
        control.checkpoint("reading", index + 1, count)
    return pixels
