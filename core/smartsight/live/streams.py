"""What can be watched, and how each kind of source is opened."""

import io
import os
import stat
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from smartsight.base.control import Control
from smartsight.base.threads import in_background, result_of
from smartsight.errors import VideoError
from smartsight.live import hls, rtsp
from smartsight.media import Video, VideoSource
from smartsight.media.container import BARE_STREAMS, CONTAINERS
from smartsight.media.url import PORTS, Url
from smartsight.media.web import Client, cause_without_secrets
from smartsight.options import Access

LiveSource = Video | VideoSource | int

PATIENCE_S = 8  # a stream that gives no picture for this long is lost
WITHOUT_TIMES = "mpjpeg", "mjpeg", "jpeg_pipe", *BARE_STREAMS
_CAMERA = "camera:"
_CAMERA_FORMATS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
_CHUNK_BYTES = 2**16
_QUICK_START = {"analyzeduration": "1000000"}  # microseconds


class Stream(ABC):
    name: str  # safe to show
    is_recording = False  # it can wait for a slow reader, and it ends
    may_be_recording = False  # which shows only in how fast it comes
    can_reconnect = True

    @abstractmethod
    def connect(self) -> AbstractContextManager[InputContainer]: ...

    @property
    def patience_s(self) -> float:
        return PATIENCE_S

    def close(self) -> None:  # noqa: B027
        """Break off a read that another thread is waiting in."""


def stream_for(source: LiveSource, access: Access, control: Control) -> Stream | Video:
    """A whole file, on disk or on the web, is a `Video`."""
    if url := address_of(source):
        if not access.max_download_bytes:
            raise VideoError(f"Cannot watch {url.origin}: max_download_bytes=0 forbids it.")
        if url.scheme.startswith("rtsp"):
            return _Rtsp(url, access)
        if stream := result_of(in_background(partial(_on_the_web, url, access)), control):
            return stream
    elif is_local_stream(source):
        if access.media_root is not None:
            raise VideoError(f"Cannot watch {str(source)!r}: it is outside media_root.")
        device = _camera_named(source)
        return _StandardInput() if device is None else _Camera(device)
    assert not isinstance(source, int)
    video = (source if isinstance(source, Video) else Video(source)).fetched(access, control)
    video.check()
    return video


def is_local_stream(source: LiveSource) -> bool:
    """Whether it is standard input or a camera."""
    return (isinstance(source, str) and source == "-") or _camera_named(source) is not None


def address_of(source: object) -> Url | None:
    if isinstance(source, str) and source.strip().partition("://")[0].lower() in PORTS:
        return Url.parse(source.strip()) if "://" in source else None
    return None


def _camera_named(source: LiveSource) -> str | None:
    if isinstance(source, int):
        return str(source)
    if isinstance(source, str) and source.startswith(_CAMERA):
        return source.removeprefix(_CAMERA)
    if isinstance(source, str | Path):
        with suppress(OSError, ValueError):  # `Video` reports a bad path
            return str(source) if Path(source).is_char_device() else None
    return None


def _on_the_web(url: Url, access: Access) -> Stream | None:
    """None for a file, which has a length."""
    try:
        with ExitStack() as stack:
            response, _ = Client(access, PATIENCE_S).get(url, stack)
            is_file = response.length is not None
            if hls.MARK in response.read(2 * len(hls.MARK)):
                return _Hls(url, access)
            return None if is_file else _Http(url, access)
    except Exception as error:
        raise VideoError(f"Cannot watch {url.origin}: {cause_without_secrets(error)}.") from None


class _Remote(Stream):
    def __init__(self, url: Url, access: Access) -> None:
        self.name = url.origin
        self._url = url
        self._client = Client(access, PATIENCE_S)

    def close(self) -> None:
        self._client.close()


class _Rtsp(_Remote):
    @contextmanager
    def connect(self) -> Iterator[InputContainer]:
        options = {"rtsp_transport": "tcp", "allowed_media_types": "video", **_QUICK_START}
        with (
            rtsp.relayed(self._url, self._client) as address,
            av.open(address, "r", "rtsp", container_options=options, timeout=PATIENCE_S) as opened,
        ):
            try:
                yield opened
            finally:
                # Closing waits for the server's reply, and no other thread can run meanwhile.
                self._client.close()


class _Http(_Remote):
    may_be_recording = True

    @contextmanager
    def connect(self) -> Iterator[InputContainer]:
        with ExitStack() as stack:
            response, _ = self._client.get(self._url, stack)
            chunks = iter(partial(response.read1, _CHUNK_BYTES), b"")
            is_multipart = response.headers.get_content_maintype() == "multipart"
            yield stack.enter_context(_opened(chunks, "mpjpeg" if is_multipart else None))


class _Hls(_Remote):
    def __init__(self, url: Url, access: Access) -> None:
        super().__init__(url, access)
        self._stop = threading.Event()
        self._playlist = hls.Playlist(url, self._client, self._stop)

    def connect(self) -> AbstractContextManager[InputContainer]:
        chunks = self._playlist.open(PATIENCE_S)
        self.is_recording = self._playlist.is_recording
        return _opened(chunks)

    @property
    def patience_s(self) -> float:
        return PATIENCE_S + self._playlist.segment_s

    def close(self) -> None:
        self._stop.set()
        super().close()


class _StandardInput(Stream):
    name = "standard input"
    may_be_recording = True
    can_reconnect = False

    def connect(self) -> AbstractContextManager[InputContainer]:
        # Python cannot exit while another thread waits in its own buffer of standard input.
        number = sys.stdin.fileno()
        if stat.S_ISREG(os.fstat(number).st_mode):
            self.is_recording = True
            file = io.FileIO(number, closefd=False)
            return av.open(file, "r", container_options=_only_containers())
        return _opened(iter(partial(os.read, number, _CHUNK_BYTES), b""))


class _Camera(Stream):
    def __init__(self, device: str) -> None:
        self.name = f"camera {device}"
        self._format = _CAMERA_FORMATS.get(sys.platform, "v4l2")
        prefix = {"v4l2": "/dev/video" if device.isdecimal() else "", "dshow": "video="}
        self._device = prefix.get(self._format, "") + device

    def connect(self) -> AbstractContextManager[InputContainer]:
        # AVFoundation asks for 29.97 frames a second by default, which most cameras refuse.
        options = {"framerate": "30"} if self._format == "avfoundation" else {}
        return av.open(self._device, "r", self._format, container_options=options)


def _opened(chunks: Iterator[bytes], form: str | None = None) -> InputContainer:
    # FFmpeg would put its own error in the place of one that came while it told the format.
    file = _Chunks(chain([next(chunks, b"")], chunks))
    return av.open(file, "r", form, container_options=_only_containers() | _QUICK_START)


def _only_containers() -> dict[str, str]:
    return {"format_whitelist": ",".join([CONTAINERS, *WITHOUT_TIMES])}


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def readable(self) -> bool:
        return True
