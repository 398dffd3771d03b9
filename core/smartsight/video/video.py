"""A video, or a range of one."""

import copy
import hashlib
import math
import os
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from smartsight.control import Control
from smartsight.errors import VideoError
from smartsight.limits import MAX_SAMPLE_BYTES
from smartsight.video import image
from smartsight.video.arrays import DecordFrames
from smartsight.video.container import main_stream, open_container
from smartsight.video.frames import Frames
from smartsight.video.medium import Medium
from smartsight.video.reader import open_reader
from smartsight.video.sources import File, Source, describe, open_file, resolve
from smartsight.video.spool import Spool
from smartsight.video.stills import FrameFiles
from smartsight.video.timeline import ListedTimeline, Timeline

VideoSource = (
    str | os.PathLike[str] | bytes | IO[bytes] | NDArray[np.uint8] | Sequence[Any] | Frames
)

_Read = Callable[[Sequence[int]], Iterator[NDArray[np.uint8]]]

# File systems round their timestamps, FAT to two seconds. A file that is younger than this
# could change again and look the same.
_SETTLED_NS = 2_500_000_000


class Video(Medium):
    """A path, a URL, a file or its bytes, a `decord.VideoReader`, or frames shown at `fps`.

    Frames are RGB pixels or the paths of pictures. Nothing is read until the video is sampled.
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
        self._held: tuple[Hashable, Frames] | None = None
        self.start_s = _number("start_s", start_s) or 0.0
        self.end_s = _number("end_s", end_s)
        self.fps = _number("fps", fps)
        if self.end_s is not None and self.end_s <= self.start_s:
            raise VideoError(f"end_s={self.end_s:g} is not after start_s={self.start_s:g}.")
        if fps is not None and (
            self._sampled or not isinstance(self.source, np.ndarray | FrameFiles)
        ):
            raise VideoError("fps is for plain frames; this video has its own times.")
        if self.fps == 0:
            raise VideoError("fps must be above zero.")
        if self._sampled and (self.start_s or self.end_s):
            raise VideoError("Frames are already sampled; give the range when sampling them.")

    def __repr__(self) -> str:
        return f"Video({describe(self.source)}, start_s={self.start_s}, end_s={self.end_s})"

    @property
    def name(self) -> str:
        """Safe to show: no folder, and of a URL only its origin."""
        return (
            self.source.name if isinstance(self.source, Path) else f"Video {describe(self.source)}"
        )

    @property
    def origin(self) -> Hashable:
        """Equal for the same range of the same source. It says nothing of the content."""
        source = id(self.source) if isinstance(self.source, np.ndarray) else self.source
        return source, self.start_s, self.end_s

    def within(self, start_s: float | None, end_s: float | None) -> "Video":
        """The part of this video's range that lies between two times."""
        if start_s is None and end_s is None:
            return self
        ends = [end for end in (self.end_s, _number("end_s", end_s)) if end is not None]
        start_s = max(self.start_s, _number("start_s", start_s) or 0)
        return Video(
            self._sampled or self.source,
            start_s=start_s,
            end_s=min(ends, default=None),
            fps=self.fps,
        )

    def digest(self) -> str:
        return f"{self.content_digest()} {self.start_s} {self.end_s} {self.fps}"

    def content_digest(self) -> str:
        """Of the whole source. A file is read once for as long as it is unchanged."""
        if self._sampled:
            return self._sampled.digest()
        with self._naming_errors():
            source = self._local()
        if isinstance(source, Path):
            fingerprint = self.fingerprint() or object()
            with self._naming_errors():
                content = _file_digest(source, fingerprint)
        elif isinstance(source, File):
            content = source.digest if isinstance(source, Spool) else self._bytes_digest
        else:
            each = "".join(image.digest(source[[index]]) for index in range(len(source)))
            content = hashlib.sha256(each.encode()).hexdigest()
        return content

    def check(self) -> None:
        """Raise `VideoError` unless a local source opens as a video. Reads the header only."""
        if isinstance(self.source, File):
            with self._naming_errors(), open_container(self.source) as container:
                main_stream(container)

    def count(self, most: int, control: Control | None = None) -> int:
        """How many frames `sample(most)` would give. None is decoded."""
        with self._naming_errors(), self._opened(control or Control(), None) as (timeline, _):
            return len(timeline.pick(most, self.start_s, self.end_s)[0])

    def sample(
        self,
        count: int,
        control: Control | None = None,
        phase: float = 0.5,
        longest_side: int | None = None,
    ) -> Frames:
        """`count` frames, evenly spaced in time. A range with fewer gives each frame once.

        Each is `phase` of the way through its share of the range. A file's frames are scaled down
        to `longest_side`.
        """
        if self._held and self._held[0] == (count, phase, longest_side, self.fingerprint()):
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

    def holding(self, count: int, control: Control, longest_side: int) -> "Video":
        """A copy that has this sample ready, for as long as the source stays as it is."""
        held, key = copy.copy(self), (count, 0.5, longest_side, self.fingerprint())
        held._held = key, self.sample(count, control, 0.5, longest_side)
        return held

    def fingerprint(self) -> Hashable | None:
        """Cheap proof that this is a range seen before, or None where only its frames can tell."""
        if isinstance(self.source, bytes):
            return self._bytes_digest, self.start_s, self.end_s
        if isinstance(self.source, Spool):
            return self.source.digest, self.start_s, self.end_s
        # Arrays can be edited in place, and Windows has no change time that a copy cannot keep.
        if not isinstance(self.source, Path) or os.name == "nt":
            return None
        with self._naming_errors():
            stat = self.source.stat()
        if time.time_ns() - stat.st_ctime_ns < _SETTLED_NS:
            return None
        identity = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return identity, self.start_s, self.end_s

    def _asdict(self) -> dict[str, Any]:
        if self._sampled:
            return {"source": self._sampled}
        return super()._asdict() | {"start_s": self.start_s, "end_s": self.end_s, "fps": self.fps}

    @cached_property
    def _bytes_digest(self) -> str:
        assert isinstance(self.source, bytes)
        return hashlib.sha256(self.source).hexdigest()

    @contextmanager
    def _opened(
        self, control: Control, longest_side: int | None
    ) -> Iterator[tuple[Timeline, _Read]]:
        if isinstance(source := self._local(control), File):
            with open_reader(source, control, longest_side) as reader:
                yield reader.timeline, reader.pictures
            return
        # Sampled frames are evenly spaced already, so they too are picked by position.
        fps = self.fps or 1.0
        timeline = (
            source.timeline
            if isinstance(source, DecordFrames)
            else ListedTimeline(np.arange(len(source)) / fps, len(source) / fps)
        )
        yield timeline, lambda keys: (source[[key]][0] for key in keys)


@lru_cache(maxsize=1024)
def _file_digest(path: Path, fingerprint: Hashable) -> str:
    with open_file(path) as file:
        return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def _number(name: str, value: float | str | None) -> float | None:
    """Prompt templates turn numbers into strings, so those count too."""
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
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
