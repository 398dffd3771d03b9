"""Reading the frames that a plan names. It does not need the model's lock."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count as numbers

import numpy as np
from numpy.typing import NDArray
from PIL.Image import fromarray
from PIL.ImageOps import pad

from smartsight.media import Frames, Image, Video
from smartsight.media.identity import pixels_digest
from smartsight.media.url import Url
from smartsight.messages import media_in
from smartsight.pipeline import features
from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import View

LONGEST_SIDE = 1920  # no family looks at more, and 4K frames would take four times the memory
# Each attempt moves the frames by this share of their spacing. The golden ratio never comes back to
# a place, and always lands in the widest gap.
_SHIFT = (5**0.5 - 1) / 2


@dataclass
class Shown:
    """A video's frames, or an image."""

    digest: str  # equal digests mean equal features
    pixels: Frames | NDArray[np.uint8] | None  # None where the cache has the features


@dataclass(frozen=True)
class _KnownDigest:
    """It spares decoding a file again only to learn that its frames are the same."""

    digest: str
    nbytes: int = 1024


def frames_by_attempt(call: Call) -> Iterator[list[Shown]]:
    """What is shown in each attempt in turn, in the conversation's order.

    It stops early if the videos have no new frames and the answer is deterministic.
    """
    is_deterministic = call.is_read_off or not any(call.temperatures)
    seen = set()
    for attempt in range(call.options.max_attempts):
        media = read_media(call, phase=(0.5 + attempt * _SHIFT) % 1)
        digests = tuple(shown.digest for shown in media)
        if digests in seen and is_deterministic:
            return
        seen.add(digests)
        yield media


def read_media(call: Call, phase: float = 0.5, num_frames: int | None = None) -> list[Shown]:
    """Frames spread evenly over each view, `phase` of the way through their shares of it."""
    count = call.shared.model.frame_count(num_frames or call.options.num_frames)
    videos = numbers()
    return [
        read_video(call, part, call.plan.views_of(next(videos)) or count, phase)
        if isinstance(part, Video)
        else _read_image(part)
        for part in fetch_media(call)
    ]


def fetch_media(call: Call) -> list[Video | Image]:
    """A URL is downloaded once for a call, whatever its attempts and its questions."""
    fetched = []
    for part in media_in(call.messages):
        if isinstance(url := part.source, Url):
            key = "download", url
            part = copy.copy(part)
            part.source = call.cache.get(key) or part.fetched(call.options, call.control).source
            call.cache.hold(key, part.source)
        fetched.append(part.fetched(call.options, call.control))
    return fetched


def _read_image(image: Image) -> Shown:
    pixels = image.pixels
    return Shown(pixels_digest(pixels), pixels)


def read_video(
    call: Call, video: Video, views: tuple[View, ...] | int, phase: float, as_sheet: bool = False
) -> Shown:
    """A number in place of `views` is that many frames from the video's whole range."""
    stamp = video.stamp()
    key = "frames", stamp, video.timing, views, phase, as_sheet
    known = call.cache.get(key) if stamp else None
    if known and features.cached(call.cache, known.digest):
        return Shown(known.digest, None)
    if isinstance(views, int):
        frames = video.sample(views, call.control, phase, LONGEST_SIDE)
    else:
        frames = _joined(
            [
                video.within(start_s, end_s).sample(count, call.control, phase, LONGEST_SIDE)
                for start_s, end_s, count in sorted(views)
            ]
        )
    if as_sheet:
        frames = frames.as_sheet()
    digest = pixels_digest(frames.pixels, frames.times_s, frames.span_s, frames.duration_s)
    if stamp and stamp == video.stamp():
        call.cache.put(key, _KnownDigest(digest))
    return Shown(digest, frames)


def _joined(parts: Sequence[Frames]) -> Frames:
    """A file's picture can change its size between two ranges, so the first one's holds."""
    size = parts[0].pixels.shape[2], parts[0].pixels.shape[1]
    pixels = [
        frame if frame.shape[1::-1] == size else np.asarray(pad(fromarray(frame), size))
        for part in parts
        for frame in part.pixels
    ]
    times_s = tuple(time_s for part in parts for time_s in part.times_s)
    span_s = max(times_s[-1] - times_s[0], sum(part.span_s for part in parts))
    return Frames(np.stack(pixels), times_s, span_s, parts[0].duration_s)
