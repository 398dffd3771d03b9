"""Resolving what a caller passes as a video into a file, a URL or frames."""

import base64
import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import av
import numpy as np
from numpy.typing import NDArray

from smartsight.base.control import Control
from smartsight.base.files import user_path
from smartsight.base.limits import MAX_FILE_OBJECT_BYTES
from smartsight.errors import VideoError
from smartsight.media.arrays import DecordFrames, as_frames
from smartsight.media.download import download
from smartsight.media.spool import Spool
from smartsight.media.stills import FrameFiles, open_regular_file
from smartsight.media.url import Url
from smartsight.options import Access

File = Path | bytes | Spool
Local = File | NDArray[np.uint8] | DecordFrames | FrameFiles
Source = Local | Url

_URL = re.compile(r"\s*(data:|file:/|https?:/|[a-z][a-z\d+.-]+://)", re.IGNORECASE)


def resolve(source: Any) -> Source:
    if isinstance(source, Url | Spool | DecordFrames | FrameFiles):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str) and (match := _URL.match(source)):
        return _resolve_url(match[1].partition(":")[0].lower(), source.strip())
    if isinstance(source, str | os.PathLike):
        return _path(source)
    if isinstance(source, list | tuple) and any(isinstance(f, str | os.PathLike) for f in source):
        return FrameFiles(tuple(map(local_path, source)))
    if hasattr(source, "get_batch"):
        return DecordFrames(source)
    if hasattr(source, "read"):
        return _copy(source)
    return as_frames(source)


def beside(file: str | os.PathLike[str], source: str) -> str:
    """Resolve a video that `file` lists. A relative path starts from that file's folder."""
    if _URL.match(source):
        return source
    return str(user_path(file).resolve().parent / user_path(source))


def local_path(given: str | os.PathLike[str]) -> Path:
    source = resolve(given)
    if not isinstance(source, Path):
        raise VideoError(f"Cannot use the video {describe(source)}: this takes local files only.")
    return source


def as_plain_data(source: Source) -> object:
    """Something that `resolve` turns into the same source again."""
    if isinstance(source, Path):
        return str(source)
    if isinstance(source, Url):
        return source.text
    if isinstance(source, Spool):
        return source.read_at(0, source.size)
    if isinstance(source, FrameFiles):
        return list(map(str, source.paths))
    if isinstance(source, DecordFrames):
        raise VideoError("an open decord reader cannot be saved; give the file's path")
    return source


def without_credentials(source: str) -> str:
    """Return a path unchanged, and a URL as a unique name that is safe to show."""
    if not _URL.match(source):
        return source
    return f"{describe(resolve(source))} #{hashlib.sha256(source.encode()).hexdigest()[:12]}"


def fetch(source: Source, access: Access, control: Control) -> Local:
    """The source as something that can be read, if `access` permits."""
    if isinstance(source, Url):
        return download(source, access, control)
    if isinstance(source, Path | FrameFiles) and access.media_root is not None:
        root = os.path.realpath(user_path(access.media_root))
        paths = source.paths if isinstance(source, FrameFiles) else [source]
        if not all(Path(os.path.realpath(path)).is_relative_to(root) for path in paths):
            raise VideoError("it is outside media_root")
    return source


def open_file(source: File) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if isinstance(source, Spool):
        return source.open()
    return open_regular_file(source)


def describe(source: Source) -> str:
    if isinstance(source, Path):
        return repr(str(source))
    if isinstance(source, Url):
        return f"at {source.origin}"
    if isinstance(source, Spool):
        return source.label
    return f"of {len(source)} {'bytes' if isinstance(source, bytes) else 'frames'}"


@contextmanager
def naming_errors(medium: str, name: str) -> Iterator[None]:
    """Raise read errors from the block as a `VideoError` that names the source."""
    try:
        yield
    except (VideoError, OSError, av.FFmpegError) as error:
        if isinstance(error, MemoryError):
            raise
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise VideoError(f"Cannot read {medium} {name}: {cause}.") from error


def _resolve_url(scheme: str, url: str) -> Source:
    if scheme == "data":
        return _decode_data_url(url)
    if scheme == "file" and re.match(r"file:(//(localhost)?)?/(?!/)", url, re.IGNORECASE):
        return _path(url2pathname(urlsplit(url).path))
    parsed = Url.parse(url)
    if scheme not in ("http", "https"):
        raise VideoError(
            f"Cannot read from {parsed.origin}: give a local file, or an http or https URL."
        )
    return parsed


def _path(given: str | os.PathLike[str]) -> Path:
    try:
        if b"\0" in os.fsencode(given):
            raise ValueError("it has a null character")
        return user_path(given).absolute()
    except ValueError as error:
        raise VideoError(f"Cannot read the path {os.fspath(given)!r}: {error}.") from error


def _decode_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    if not header.lower().endswith(";base64"):
        raise VideoError("Cannot read a video from a data: URL that is not base64.")
    try:
        return base64.urlsafe_b64decode(unquote(payload) + "==")  # takes either alphabet
    except ValueError as error:
        raise VideoError(f"Cannot read a video from invalid base64: {error}.") from error


def _copy(file: Any) -> Spool:
    with naming_errors("video", "from a file object"):
        if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
            raise VideoError("it has to be open, in binary mode")
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        return Spool(iter(lambda: file.read(2**20), b""), MAX_FILE_OBJECT_BYTES)
