"""A file's timeline, read on demand from its packets, because headers can be wrong."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile
from typing import Any

import av
from av.container import InputContainer

from smartsight.base.control import Control
from smartsight.errors import VideoError
from smartsight.media.frame_times import Timeline

Packets = Iterator["av.Packet[Any]"]

_PAST_ANY_END_S = 10**6
_READ_ON_S = 4  # over a shorter gap, reading on is faster than seeking to a keyframe
# How many frames can be stored ahead of one that they follow on screen.
_REORDERED = {"h264": 16, "hevc": 16, "vvc": 16}


class PacketTimeline(Timeline):
    """A key is a frame's timestamp. Construct it on a container that has not been read."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, control: Control) -> None:
        if not stream.time_base:
            raise VideoError("it has no frames")
        self._container = container
        self._stream = stream
        self._control = control
        self._tick_s = stream.time_base
        self._reordered = _REORDERED.get(stream.codec_context.name, 2)
        self._keyframes: list[int] = []  # all that have been seen
        self._opening: int | None = None  # when the first keyframe is shown
        self._start = 0  # when the first keyframe is decoded
        # The stretch that is being read, which begins at the keyframe `_from`:
        self._packets: Packets
        self._from: float
        self._shown: list[int]  # its frames' timestamps, in display order
        self._begin_stretch(self._demux())
        while len(self._shown) <= self._reordered and self._read_packet():
            pass
        if not self._shown:
            raise VideoError("it has no frames")
        self._first = self._shown[0]
        self.origin_s = float(self._first * self._tick_s)  # on the clock of the other streams
        self.duration_s = self._find_end()

    def on_screen(self, moment_s: float) -> int:
        stamp = self._first + math.floor(moment_s / self._tick_s)
        self._cover(stamp)
        return self._shown[max(bisect_right(self._shown, stamp) - 1, 0)]

    def starting_at(self, key: int, count: int) -> Sequence[int]:
        self._cover(key, count)
        return self._shown[bisect_left(self._shown, key) :][:count]

    def time_s(self, key: int) -> float:
        return float((key - self._first) * self._tick_s)

    def keyframe_for(self, key: int) -> int:
        """Return the keyframe at or before a frame that `pick` has returned."""
        return self._keyframes[max(bisect_right(self._keyframes, key) - 1, 0)]

    def seeks(self, stamp: int) -> Iterator[Packets]:
        """The packets from a keyframe at or before `stamp`, and then from ever earlier ones.

        Formats without an index land anywhere near the time that they are given.
        """
        assert self._opening is not None
        self._packets = iter(())
        self._from = math.inf
        back_s = 0.0
        while True:
            goal = stamp - math.ceil(back_s / self._tick_s)
            at_start = goal < self._opening
            try:
                self._container.seek(self._start if at_start else goal, stream=self._stream)
            except av.error.PermissionError:  # FFmpeg's -1, for a time that it cannot find
                pass
            else:
                packets = self._demux()
                if first := next(packets, None):
                    landed = stamp_of(first)
                    if at_start or (landed is not None and landed <= stamp):
                        yield chain([first], packets)
            if at_start:
                return
            back_s = max(4 * back_s, 0.5)

    def _find_end(self) -> float:
        declared = self._container.duration
        hint_s = declared / av.time_base if declared else _PAST_ANY_END_S
        self._cover(self._first + math.floor(hint_s / self._tick_s))
        while self._read_packet():
            pass
        if not self._shown:  # all that follows the last keyframe is trimmed away
            self._begin_stretch(self._seek(self._first))
            while self._read_packet():
                pass
        last_s = self._last_length * self._tick_s or 1 / (self._stream.guessed_rate or 1)
        return self.time_s(self._shown[-1]) + float(last_s)

    def _cover(self, stamp: int, following: int = 0) -> None:
        """Learn the frames from `stamp`'s keyframe to `following` frames after it."""
        far = bool(self._shown) and (stamp - self._shown[-1]) * self._tick_s > _READ_ON_S
        if stamp < self._from or (far and not self._at_end):
            self._begin_stretch(self._seek(stamp))
        needed = following + self._reordered
        while len(self._shown) - bisect_right(self._shown, stamp) <= needed and self._read_packet():
            pass

    def _seek(self, stamp: int) -> Packets:
        if (packets := next(self.seeks(stamp), None)) is None:
            raise VideoError("it is damaged, and cannot be searched")
        return packets

    def _begin_stretch(self, packets: Packets) -> None:
        self._packets = packets
        self._at_end = False
        self._from = math.inf
        self._shown = []
        self._last_length = 0

    def _read_packet(self) -> bool:
        self._control.raise_if_stopped()
        if (packet := next(self._packets, None)) is None:
            self._at_end = True
            return False
        if (stamp := stamp_of(packet)) is None:
            return True
        if self._opening is None:
            self._opening = stamp
            self._start = stamp if packet.dts is None else min(stamp, packet.dts)
        if self._from == math.inf:
            self._from = stamp
        if packet.is_keyframe and stamp not in self._keyframes[-1:]:
            insort(self._keyframes, stamp)
        # Skip frames shown before the stretch's keyframe: they decode from an earlier one.
        at = bisect_left(self._shown, stamp)
        if not packet.is_discard and stamp >= self._from and self._shown[at : at + 1] != [stamp]:
            self._shown.insert(at, stamp)
            if stamp == self._shown[-1]:
                self._last_length = packet.duration or 0
        return True

    def _demux(self) -> Packets:
        """Return the packets from the next keyframe on, without a last one that is cut off."""
        size = self._container.size or 0
        whole = (
            packet
            for packet in self._container.demux(self._stream)
            if not (packet.is_corrupt and (packet.pos or 0) + packet.size >= size)
        )
        return dropwhile(lambda packet: not packet.is_keyframe, whole)


def stamp_of(timed: av.Packet[Any] | av.VideoFrame) -> int | None:
    return timed.dts if timed.pts is None else timed.pts
