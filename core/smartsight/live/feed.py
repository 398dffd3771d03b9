"""A source's pictures on one clock, with the gaps between them. A thread reads a live one."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import wait
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import av
from av.container import InputContainer

from smartsight.base.control import Control
from smartsight.base.threads import POLL_S, in_background
from smartsight.errors import VideoError
from smartsight.live.streams import WITHOUT_TIMES, LiveSource, Stream, stream_for
from smartsight.media import Video
from smartsight.media.container import decoded, largest_stream
from smartsight.media.display import Display
from smartsight.media.likeness import Picture
from smartsight.media.web import cause_without_secrets
from smartsight.moments import Reason
from smartsight.options import Access
from smartsight.timeline.cuts import STEP_S

LONGEST_SIDE = 640  # pixels; no default frame size has more
_BACKLOG_S = 30
_SKIP_S = 5  # a stream's clock may move on this far between two frames without a loss
_MOST_UNDECODED = 32  # packets in a row; a decoder holds back at most 16
_RETRY_S = 0.5, 1, 2, 4
_EXIT_S = 2


class Tick(NamedTuple):
    time_s: float
    picture: Picture


class Break(NamedTuple):
    """The pictures stop here, and go on with the next tick, if any."""

    reason: Reason
    cause: str


def feed_for(source: LiveSource, access: Access, control: Control) -> Feed:
    opened = stream_for(source, access, control)
    return FileFeed(opened, control) if isinstance(opened, Video) else LiveFeed(opened, control)


class Feed(ABC):
    @abstractmethod
    def items(self) -> Generator[Tick | Break]: ...

    @property
    def is_behind(self) -> bool:
        return False

    def clock(self, time_s: float) -> datetime:
        """When a time of the stream was, by this machine's clock. A recording has no such time."""
        return datetime.now(UTC).astimezone()


class FileFeed(Feed):
    """It is read only as fast as it is examined, so nothing is dropped."""

    def __init__(self, video: Video, control: Control) -> None:
        self._video = video
        self._control = control

    def items(self) -> Generator[Tick | Break]:
        yield from map(Tick._make, self._video.scan(STEP_S, self._control, LONGEST_SIDE))


class LiveFeed(Feed):
    """It holds `_BACKLOG_S` of pictures at most, and then drops the older half."""

    def __init__(self, stream: Stream, control: Control) -> None:
        self._stream = stream
        self._control = control
        self._items: deque[Tick | Break] = deque()
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._started_s = self._arrived_s = time.monotonic()
        self._latest_s: float | None = None  # the time of the latest tick
        self._least_delay_s = float("inf")  # from a tick's time to its arrival
        self._is_lost = False

    def items(self) -> Generator[Tick | Break]:
        reading = in_background(self._read)
        try:
            while self._items or not reading.done():
                self._control.raise_if_stopped()
                if item := self._take():
                    yield item
            if cause := reading.result():
                raise VideoError(f"Cannot watch {self._stream.name}: {cause}.")
        finally:
            self._stop.set()
            self._stream.close()
            wait([reading], _EXIT_S)

    @property
    def is_behind(self) -> bool:
        waiting_s = len(self._items) * STEP_S
        oldest_s = (self._latest_s or 0) - waiting_s
        is_late = oldest_s < self._elapsed_s()  # a file that is streamed runs ahead of the clock
        return waiting_s > 1 and is_late and not self._stream.is_recording

    def clock(self, time_s: float) -> datetime:
        now = super().clock(time_s)
        if self._stream.is_recording or self._latest_s is None:
            return now
        return now - timedelta(seconds=max(self._elapsed_s() - time_s - self._least_delay_s, 0))

    def _take(self) -> Tick | Break | None:
        with self._changed:
            if self._items or self._changed.wait(POLL_S):
                self._changed.notify_all()
                return self._items.popleft() if self._items else None
            if time.monotonic() - self._arrived_s > self._stream.patience_s + 1:
                self._lose("no picture comes")
        return None

    def _read(self) -> str:
        """Give the cause if the stream cannot be had at the start, or is lost for good."""
        failures = 0
        while not self._stop.is_set():
            latest_s, cause = self._latest_s, ""
            try:
                with self._stream.connect() as container, closing(self._ticks(container)) as ticks:
                    for tick in ticks:
                        self._put(tick)
                        if self._stop.is_set():
                            return ""
                self._note_a_recording()
            except Exception as error:
                cause = cause_without_secrets(error)
            if self._latest_s is None:
                return cause or "it has no pictures"
            if self._stream.is_recording or not self._stream.can_reconnect:
                return cause
            self._lose(cause or "it has ended")
            failures = failures + 1 if self._latest_s == latest_s else 0
            self._stop.wait(_RETRY_S[min(failures, len(_RETRY_S) - 1)])
        return ""

    def _ticks(self, container: InputContainer) -> Generator[Tick]:
        """About `STEP_S` apart. Their times go on rising, whatever the stream's own clock does."""
        stream = largest_stream(container)
        display = Display(stream.sample_aspect_ratio, LONGEST_SIDE)
        before = offset_s = None
        for own_s, frame in self._timed_frames(container, stream):
            if before is None or offset_s is None or not -1 < own_s - before < _SKIP_S:
                if before is not None and own_s > before and not self._stream.is_recording:
                    self._lose("some of its pictures are missing")
                offset_s = self._resumed_s(0 if before is None else own_s - before) - own_s
            before = own_s
            time_s = round(own_s + offset_s, 3)
            if self._latest_s is None or _step(time_s) > _step(self._latest_s):
                yield Tick(time_s, display.picture(frame))

    def _timed_frames(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """By the stream's own clock, or if it has none, by when they come."""
        has_times = container.format.name not in WITHOUT_TIMES
        # A bare stream may come all at once. A camera's Motion JPEG does not say its rate.
        period_s = (
            0 if container.format.name == "mpjpeg" else float(1 / (stream.guessed_rate or 25))
        )
        arrived_s, undecoded = -period_s, 0
        for packet in container.demux(stream):
            frames = decoded(packet)
            undecoded = 0 if frames else undecoded + 1
            if undecoded > _MOST_UNDECODED and self._latest_s is not None:
                self._lose("its pictures cannot be decoded")
            for frame in frames:
                arrived_s = max(self._elapsed_s(), arrived_s + period_s)
                if not has_times:
                    yield arrived_s, frame
                elif frame.time is not None:  # the first frames of some RTSP streams have none
                    yield frame.time, frame

    def _resumed_s(self, jump_s: float) -> float:
        """The time of the first picture after a start, or a jump of the stream's clock."""
        if self._latest_s is None:
            return 0
        if self._stream.is_recording:
            return self._latest_s + max(jump_s, STEP_S)
        return max(self._latest_s + STEP_S, self._elapsed_s() - self._least_delay_s)

    def _put(self, tick: Tick) -> None:
        with self._changed:
            self._least_delay_s = min(self._least_delay_s, self._elapsed_s() - tick.time_s)
            if len(self._items) * STEP_S >= _BACKLOG_S:
                self._note_a_recording()
                self._make_room()
            self._items.append(tick)
            self._latest_s, self._arrived_s, self._is_lost = tick.time_s, time.monotonic(), False
            self._changed.notify_all()

    def _make_room(self) -> None:
        if self._stream.is_recording:
            while len(self._items) * STEP_S >= _BACKLOG_S and not self._stop.is_set():
                self._changed.wait(POLL_S)
            return
        for _ in range(len(self._items) // 2):
            self._items.popleft()
        self._items.appendleft(Break("behind", "the machine is too slow or too busy"))

    def _lose(self, cause: str) -> None:
        with self._changed:
            if not self._is_lost:
                self._is_lost = True
                self._items.append(Break("lost", cause))

    def _note_a_recording(self) -> None:
        """No camera runs at twice the speed of the clock."""
        is_fast = (self._latest_s or 0) > 2 * self._elapsed_s()
        self._stream.is_recording |= self._stream.may_be_recording and is_fast

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started_s


def _step(time_s: float) -> int:
    return int(time_s / STEP_S + 1e-6)
