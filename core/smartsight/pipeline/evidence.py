"""Which frames the model is shown. Reading them does not need the model's lock."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smartsight.media import Frames, Image, Video
from smartsight.media.identity import pixels_digest
from smartsight.media.url import Url
from smartsight.messages import media_in
from smartsight.pipeline import features
from smartsight.pipeline.call import Call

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


def gather_evidence(call: Call) -> Iterator[list[Shown]]:
    """The evidence for each attempt in turn, in the conversation's order.

    It stops early if the videos have no new frames and the answer is deterministic.
    """
    is_deterministic = call.is_read_off or not any(call.temperatures)
    seen = set()
    for attempt in range(call.options.max_attempts):
        evidence = read_evidence(call, phase=(0.5 + attempt * _SHIFT) % 1)
        digests = tuple(shown.digest for shown in evidence)
        if digests in seen and is_deterministic:
            return
        seen.add(digests)
        yield evidence


def read_evidence(call: Call, phase: float = 0.5, num_frames: int | None = None) -> list[Shown]:
    """Frames spread evenly over each video, `phase` of the way through their shares of it."""
    count = call.shared.model.frame_count(num_frames or call.options.num_frames)
    return [
        _read_video(call, part, count, phase) if isinstance(part, Video) else _read_image(part)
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


def _read_video(call: Call, video: Video, count: int, phase: float) -> Shown:
    stamp = video.stamp()
    key = "frames", stamp, video.timing, count, phase
    known = call.cache.get(key) if stamp else None
    if known and features.cached(call.cache, known.digest):
        return Shown(known.digest, None)
    frames = video.sample(count, call.control, phase, LONGEST_SIDE)
    digest = pixels_digest(frames.pixels, frames.times_s, frames.span_s, frames.duration_s)
    if stamp and stamp == video.stamp():
        call.cache.put(key, _KnownDigest(digest))
    return Shown(digest, frames)
