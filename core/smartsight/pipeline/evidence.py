"""Which frames the model is shown. Reading them does not need the model's lock."""

import copy
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from smartsight.media import Frames, Image, Video
from smartsight.media.identity import pixels_digest
from smartsight.media.likeness import representatives
from smartsight.media.url import Url
from smartsight.messages import media_in
from smartsight.pipeline import features
from smartsight.pipeline.call import Call

LONGEST_SIDE = 1920  # no family looks at more, and 4K frames would take four times the memory
# Each attempt moves the frames by this share of their spacing. The golden ratio never comes back to
# a place, and always lands in the widest gap.
_SHIFT = (5**0.5 - 1) / 2
_ALIKE = 0.05  # half the least change between two frames that can be a cut


@dataclass
class Shown:
    """A video's frames, or an image."""

    digest: str  # equal digests mean equal features
    pixels: Frames | NDArray[np.uint8] | None  # None where the cache has the features
    # For a glance, whether each frame that it leaves out looks like one that it shows.
    stands_for_all: bool | None = None


@dataclass(frozen=True)
class _Known:
    """It spares decoding a file again only to learn that its frames are the same."""

    digest: str
    stands_for_all: bool | None
    nbytes: int = 1024


def gather_evidence(call: Call) -> Iterator[list[Shown]]:
    """The evidence for each attempt in turn, in the conversation's order, after any glance.

    It stops early if the videos have no new frames and the answer is deterministic.
    """
    is_deterministic = call.is_read_off or not any(call.temperatures)
    seen = set()
    for attempt in range(call.options.max_attempts):
        if attempt == 0 and call.glance:
            evidence = yield from _after_a_glance(call, call.glance.frames)
        else:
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
    sample = partial(video.sample, count, call.control, phase, LONGEST_SIDE)
    return _unless_known(call, video, (count, phase), lambda: _show(sample()))


def _after_a_glance(call: Call, few: int) -> Generator[list[Shown], None, list[Shown]]:
    """Yield a few of the first attempt's frames, and return them all. They are read once."""
    [video] = fetch_media(call)
    assert isinstance(video, Video)
    count = call.shared.model.frame_count(None)
    sample = cache(partial(video.sample, count, call.control, 0.5, LONGEST_SIDE))
    glance = _unless_known(call, video, (count, 0.5, few), lambda: _show_few(sample(), few))
    if glance.stands_for_all is None:  # the video has no other frames
        return [glance]
    if _can_settle(call, glance.stands_for_all):
        yield [glance]
    return [_unless_known(call, video, (count, 0.5), lambda: _show(sample()))]


def _can_settle(call: Call, stands_for_all: bool | None) -> bool:
    """One choice is right only if the others are not, which a part of the video cannot show."""
    return stands_for_all is not False or call.task != "answer"


def _unless_known(
    call: Call, video: Video, choice: tuple[float, ...], read: Callable[[], Shown]
) -> Shown:
    """Read the frames, unless their features are cached or not needed. `choice` names them."""
    stamp = video.stamp()
    key = "frames", stamp, video.timing, choice
    known = call.cache.get(key) if stamp else None
    if known and (
        not _can_settle(call, known.stands_for_all) or features.cached(call.cache, known.digest)
    ):
        return Shown(known.digest, None, known.stands_for_all)
    shown = read()
    if stamp and stamp == video.stamp():
        call.cache.put(key, _Known(shown.digest, shown.stands_for_all))
    return shown


def _show(frames: Frames) -> Shown:
    digest = pixels_digest(frames.pixels, frames.times_s, frames.span_s, frames.duration_s)
    return Shown(digest, frames)


def _show_few(frames: Frames, few: int) -> Shown:
    if len(frames.pixels) <= few:
        return _show(frames)
    chosen, unseen_change = representatives(list(frames.pixels), few)
    times_s = tuple(frames.times_s[index] for index in chosen)
    shown = _show(replace(frames, pixels=frames.pixels[chosen], times_s=times_s))
    return replace(shown, stands_for_all=unseen_change <= _ALIKE)
