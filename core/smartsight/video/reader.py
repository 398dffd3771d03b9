"""Decoding with PyAV."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from smartsight.errors import VideoError
from smartsight.video.frames import Timeline

# Real containers only. A playlist named .mp4 would make FFmpeg open the files that it lists.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,ivf,nut,dv,yuv4mpegpipe"


@contextmanager
def open_stream(source: Path | bytes) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The container and its main video stream. A path must be absolute: `a:b` reads as a URL."""
    if not (len(source) if isinstance(source, bytes) else source.stat().st_size):
        raise VideoError("it is empty")
    try:
        container = av.open(
            io.BytesIO(source) if isinstance(source, bytes) else str(source),
            "r",
            container_options={"format_whitelist": _CONTAINERS},
            metadata_errors="replace",
        )
    except (av.error.InvalidDataError, av.error.ArgumentError, av.error.EOFError) as error:
        raise VideoError("it is not a video file, or it is truncated or damaged") from error
    with container:
        streams = [
            stream
            for stream in container.streams.video
            if not stream.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise VideoError("it has no video stream")
        streams = [stream for stream in streams if stream.codec_context]
        if not streams:
            raise VideoError("its video codec has no decoder in this build of FFmpeg")
        yield container, max(streams, key=lambda stream: stream.width * stream.height)


class Reader:
    """Random access to one stream's frames. Times come from packets, because headers lie."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        stream.thread_type = "AUTO"
        if any(last.pos + last.size > (container.size or 0) for last in stream.index_entries[-1:]):
            raise VideoError("it is truncated")
        lengths: dict[int, int] = {}
        self._keyframes: list[int] = []  # when each is shown
        self._seek_points: list[int] = []  # when each is decoded, which is never later
        for packet in container.demux(stream):
            stamp = packet.pts if packet.pts is not None else packet.dts
            if stamp is None:
                continue
            if packet.is_keyframe:
                self._keyframes.append(stamp)
                self._seek_points.append(stamp if packet.dts is None else min(stamp, packet.dts))
            if not packet.is_discard:
                lengths[stamp] = packet.duration or 0
        if not lengths or not self._keyframes or stream.time_base is None:
            raise VideoError("it has no frames")
        # A recording that starts mid-stream begins with frames that cannot be decoded.
        self._stamps = sorted(stamp for stamp in lengths if stamp >= self._keyframes[0])
        tick_s = stream.time_base
        times_s = (np.array(self._stamps) - self._stamps[0]) * tick_s.numerator / tick_s.denominator
        last_s = lengths[self._stamps[-1]] * tick_s or 1 / (stream.guessed_rate or 1)
        self.timeline = Timeline(times_s, float(times_s[-1] + last_s))

    def pictures(self, indices: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        """The frames at these ascending indices, as displayed."""
        decoded: Iterator[av.VideoFrame] = iter(())
        frame, size = None, None
        for index in indices:
            target = self._stamps[index]
            keyframe = bisect_right(self._keyframes, target) - 1
            # Seeking restarts at a keyframe, so it only pays when one lies ahead.
            if frame is None or self._keyframes[keyframe] > _stamp(frame):
                frame, decoded = self._seek(keyframe, target)
            while _stamp(frame) < target and (following := next(decoded, None)):
                frame = following
            if _stamp(frame) < self._stamps[max(index - 2, 0)]:
                raise VideoError(f"it is damaged near {self.timeline.times_s[index]:.2f} s")
            size = size or (self._displayed_width(frame), frame.height)
            picture = frame.to_ndarray(format="rgb24", width=size[0], height=size[1])
            yield np.rot90(picture, round(frame.rotation / 90)).astype(np.uint8, copy=False)

    def _seek(self, keyframe: int, target: int) -> tuple[av.VideoFrame, Iterator[av.VideoFrame]]:
        """Start decoding at or before `target`, stepping back where a seek lands late."""
        earlier = reversed(self._seek_points[max(keyframe - 3, 0) : keyframe + 1])
        for stamp in (self._keyframes[keyframe], *earlier, self._seek_points[0]):
            self._container.seek(stamp, stream=self._stream)
            decoded = self._container.decode(self._stream)
            frame = next(decoded, None)
            if frame is not None and _stamp(frame) <= target:
                break
        if frame is None:
            raise VideoError("none of its frames can be decoded")
        return frame, decoded

    def _displayed_width(self, frame: av.VideoFrame) -> int:
        return round(frame.width * (self._stream.sample_aspect_ratio or 1))


def _stamp(frame: av.VideoFrame) -> int:
    stamp = frame.pts if frame.pts is not None else frame.dts
    if stamp is None:
        raise VideoError("its frames have no timestamps")
    return stamp
