"""Telling whether two videos are the same.

| Identity | Costs | Equal when |
|---|---|---|
| `file_stamp` | one `stat` | It is the very same file, untouched. This spares reading it again. |
| `content_digest` | reading all of it | The content is the same, wherever it is. |
| `ends_digest` | reading 128 KiB | Very likely the same. A job checks thousands of files with it. |

`pixels_digest` names what the model is shown, and not a video.
"""

import hashlib
import os
import time
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from smartsight.media.sources import Local, open_file
from smartsight.media.spool import Spool

# File systems round their timestamps, FAT to two seconds. A file that is younger than this
# could change again and look the same.
SETTLED_NS = 2_500_000_000
_END_BYTES = 2**16


def file_stamp(path: Path) -> str:
    """Identify a file by its `stat`. Return "" if it could change without that showing."""
    stat = path.stat()
    # On Windows `st_ctime` is the creation time, so there a change shows only in `st_mtime`.
    changed_ns = max(stat.st_ctime_ns, stat.st_mtime_ns) if os.name == "nt" else stat.st_ctime_ns
    if time.time_ns() - changed_ns < SETTLED_NS:
        return ""
    facts = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return f"({facts}, 0.0, None)"  # the form that a library's store holds


def content_digest(source: Local) -> str:
    """Hash the whole source. A file's digest is cached until the file changes."""
    if isinstance(source, Path):
        return _file_digest(source, file_stamp(source) or object())  # no stamp, no cache hit
    if isinstance(source, Spool):
        return source.digest
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    frames = "".join(pixels_digest(source[[index]]) for index in range(len(source)))
    return hashlib.sha256(frames.encode()).hexdigest()


def ends_digest(path: Path) -> str:
    """The digest of a file's size and its two ends."""
    with open_file(path) as file:
        head = file.read(_END_BYTES)
        size = path.stat().st_size
        file.seek(max(size - _END_BYTES, 0))
        return hashlib.sha256(b"%d" % size + head + file.read()).hexdigest()[:16]


def pixels_digest(pixels: NDArray[np.uint8], *facts: object) -> str:
    """`facts` are whatever else decides what the model makes of the pixels."""
    digest = hashlib.sha256(repr((pixels.shape, *facts)).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


@lru_cache(maxsize=1024)
def _file_digest(path: Path, stamp: object) -> str:
    with open_file(path) as file:
        return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
