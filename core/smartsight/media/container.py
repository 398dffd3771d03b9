"""Opening a file with PyAV, and refusing one that would give wrong frames."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from smartsight.errors import VideoError
from smartsight.media.sources import File, open_file
from smartsight.media.stills import check_frame_size
from smartsight.media.truncation import declared_size, is_fragmented

# Real containers only. A playlist named .mp4 would make FFmpeg open the files that it lists.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,ivf,nut,dv,yuv4mpegpipe,rm"
BARE_STREAMS = "h264", "hevc", "mpegvideo", "m4v"
_CLOCK_PROBES = 16


@contextmanager
def open_container(source: File) -> Iterator[InputContainer]:
    """Open a video file. A path must be absolute, because FFmpeg reads `a:b` as a URL."""
    with ExitStack() as stack:
        file = stack.enter_context(open_file(source))
        if not (size := file.seek(0, io.SEEK_END)):
            raise VideoError("it is empty")
        if (declared := declared_size(file)) > size:
            raise VideoError(f"it is truncated, with {size:,} of its {declared:,} bytes")
        may_be_growing = is_fragmented(file)
        file.seek(0)
        try:
            container = av.open(
                str(source) if isinstance(source, Path) else file,
                "r",
                container_options={"format_whitelist": ",".join([CONTAINERS, *BARE_STREAMS])},
            )
        except (av.error.InvalidDataError, av.error.ArgumentError, av.error.EOFError) as error:
            raise VideoError("it is not a video file, or it is truncated or damaged") from error
        stack.enter_context(container)
        last_entries = (entry for s in container.streams.video for entry in s.index_entries[-1:])
        if not may_be_growing and any(entry.pos + entry.size > size for entry in last_entries):
            raise VideoError("it is truncated")
        yield container


def main_stream(container: InputContainer) -> av.VideoStream:
    """The largest video stream that is not cover art."""
    if container.format.name in BARE_STREAMS:
        raise VideoError("it is a bare stream with no timestamps; put it in an MP4 with ffmpeg")
    return largest_stream(container)


def largest_stream(container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError("it has no video stream")
    streams = [stream for stream in streams if stream.codec_context]
    if not streams:
        raise VideoError("its video codec has no decoder in this build of FFmpeg")
    stream = max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height)
    check_frame_size(stream.cctx.width, stream.cctx.height)
    return stream


def decoded(packet: av.Packet[Any]) -> list[Any]:
    """Return a packet's frames. A damaged packet is skipped, as a player would skip it."""
    try:
        return list(packet.decode())
    except av.error.InvalidDataError:
        return []


def check_one_clock(source: File, stream_index: int) -> None:
    """Refuse MPEG recordings that were concatenated, because their timestamps repeat."""
    with open_container(source) as container:
        stream = container.streams[stream_index]
        stamps: list[int] = []
        for probe in range(_CLOCK_PROBES):
            offset = (container.size or 0) * probe // _CLOCK_PROBES
            container.seek(offset, unsupported_byte_offset=True)
            timed = (packet.dts for packet in container.demux(stream) if packet.dts is not None)
            stamps.extend(islice(timed, 1))
        tick_s = stream.time_base or 0
        if any((before - after) * tick_s > 1 for before, after in pairwise(stamps)):
            raise VideoError(
                "its clock starts again partway, as in joined recordings; "
                "mend it with: ffmpeg -i FILE -c copy mended.mkv"
            )
