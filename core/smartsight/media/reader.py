"""Decoding a file's frames with PyAV."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from smartsight.base.control import Control
from smartsight.errors import VideoError
from smartsight.media.container import check_one_clock, main_stream, open_container
from smartsight.media.display import Display
from smartsight.media.packets import Packets, PacketTimeline, stamp_of
from smartsight.media.sources import File

Decoded = Iterator[tuple[int, av.VideoFrame]]
Wanted = Callable[[int, int], bool]  # takes a packet's timestamp and duration

_DAMAGE_S = 0.5  # a frame may stand in for one that cannot be decoded, if it is this close


@contextmanager
def open_reader(source: File, control: Control, longest_side: int | None) -> Iterator[Reader]:
    with open_container(source) as container:
        stream = main_stream(container)
        if container.format.name in ("mpeg", "mpegts"):
            check_one_clock(source, stream.index)
        yield Reader(container, stream, control, longest_side)


class Reader:
    def __init__(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        control: Control,
        longest_side: int | None,
    ) -> None:
        self._stream = stream
        self._control = control
        stream.cctx.thread_type = "AUTO"
        self.timeline = PacketTimeline(container, stream, control)
        self.display = Display(stream.sample_aspect_ratio, longest_side)
        reorders = stream.codec_context.name in ("h264", "hevc")
        # These containers store no display times, so frames take the packets' times in order.
        self._timed_by_order = reorders and container.format.name in ("avi", "asf")
        self._can_skip = reorders and not self._timed_by_order  # skipping would move AV1's frames
        self._has_failed = False

    def pictures(self, keys: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        """The frames that the timeline picked, in ascending order, as displayed."""
        wanted = set(keys)
        decoded: Decoded = iter(())
        shown = ahead = None
        for key in keys:
            # Seeking restarts at a keyframe, so it only pays when one lies ahead.
            if shown is None or self.timeline.keyframe_for(key) > shown[0]:
                decoded = self._seek(key, lambda stamp, _: stamp in wanted)
                shown = next(decoded)
                ahead = None
            while shown[0] < key:
                ahead = ahead or next(decoded, None)
                if ahead is None or ahead[0] > key:
                    break
                shown = ahead
                ahead = None
            time_s = self.timeline.time_s(key)
            if abs(self.timeline.time_s(shown[0]) - time_s) > _DAMAGE_S and self._has_failed:
                raise VideoError(f"it is damaged near {time_s:.2f} s")
            yield self.display.picture(shown[1])

    def scan(
        self, step_s: float, start_s: float = 0, end_s: float = math.inf
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """A range of the video in order, as frames about `step_s` apart, each with its time.

        The deblocking filter is skipped for speed, so use the frames only scaled down.
        """
        if self._can_skip:
            self._stream.codec_context.options = {"skip_loop_filter": "all"}
        time_s = self.timeline.time_s

        def wanted(stamp: int, length: int) -> bool:
            return not length or time_s(stamp) // step_s != time_s(stamp - length) // step_s

        latest = -1.0
        first = self.timeline.on_screen(start_s)
        for stamp, frame in self._seek(
            first, lambda *packet: packet[0] == first or wanted(*packet)
        ):
            if time_s(stamp) >= end_s and latest >= 0:
                return
            if stamp >= first and (step := time_s(stamp) // step_s) > latest:
                latest = step
                yield time_s(stamp), frame
        if latest < 0 or (self._has_failed and latest * step_s < self.timeline.duration_s - 2):
            raise VideoError(f"it is damaged after {max(latest, 0) * step_s:.2f} s")

    def _seek(self, key: int, wanted: Wanted) -> Decoded:
        """Decode from `key` or before it. Seek further back if the first picture comes too late."""
        first = None
        self._has_failed = False
        for packets in self.timeline.seeks(self.timeline.keyframe_for(key)):
            decoded = self._decode(packets, wanted)
            if (first := next(decoded, None)) and first[0] <= key:
                break
        if first is None:
            raise VideoError("none of its frames can be decoded")
        return chain([first], decoded)

    def _decode(self, packets: Packets, wanted: Wanted) -> Decoded:
        pending_stamps: list[int] = []
        for packet in packets:
            self._control.raise_if_stopped()
            if (stamp := stamp_of(packet)) is not None:
                if self._timed_by_order:
                    heapq.heappush(pending_stamps, stamp)
                elif self._can_skip:
                    is_wanted = wanted(stamp, packet.duration or 0)
                    self._stream.codec_context.skip_frame = "DEFAULT" if is_wanted else "NONREF"
            try:
                frames = self._stream.decode(packet)
            except av.error.InvalidDataError:  # players go on past a damaged packet
                self._has_failed = True
                continue
            for frame in frames:
                stamp = heapq.heappop(pending_stamps) if pending_stamps else stamp_of(frame)
                if stamp is None:
                    raise VideoError("its frames have no timestamps")
                yield stamp, frame
