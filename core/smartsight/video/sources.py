"""What callers hand over becomes a path, the bytes of a file, or an array of frames."""

import base64
import binascii
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from smartsight.errors import VideoError

Source = Path | bytes | NDArray[np.uint8]


def resolve(source: Any) -> Source:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str) and source.startswith("data:"):
        return _decode_data_url(source)
    if isinstance(source, str) and re.match(r"[A-Za-z][\w+.-]+://", source):
        return _file_url_path(source)
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().absolute()
    if hasattr(source, "read"):
        if source.seekable():
            source.seek(0)
        return resolve(source.read())
    return _frame_array(source)


def describe(source: Source) -> str:
    if isinstance(source, Path):
        return repr(str(source))
    return f"of {len(source)} {'bytes' if isinstance(source, bytes) else 'frames'}"


def _decode_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    if not header.endswith(";base64"):
        raise VideoError("Cannot read a video from a data: URL that is not base64.")
    try:
        return base64.b64decode(payload)
    except (binascii.Error, ValueError) as error:
        raise VideoError(f"Cannot read a video from invalid base64: {error}.") from error


def _file_url_path(url: str) -> Path:
    parts = urlsplit(url)
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        # Only the host is quoted: the rest of a URL can hold credentials.
        raise VideoError(
            f"Cannot read a video from {parts.scheme}://{parts.hostname}: only local files are "
            "read. Download it, and pass its path or bytes."
        )
    return Path(url2pathname(parts.path))


def _frame_array(frames: Any) -> NDArray[np.uint8]:
    if isinstance(frames, list | tuple):
        frames = [np.asarray(f.convert("RGB") if isinstance(f, Image) else f) for f in frames]
        if len(sizes := {frame.shape for frame in frames}) > 1:
            raise VideoError(f"Cannot read frames of different sizes: {sorted(sizes)}.")
    array = np.asarray(frames)
    if array.dtype != np.uint8 or array.ndim != 4 or array.shape[-1] != 3 or not array.size:
        raise VideoError(
            "A video is a path, bytes, or RGB frames as uint8 [T, H, W, 3]; got "
            f"{type(frames).__name__} of dtype {array.dtype} and shape {list(array.shape)}."
        )
    return array
