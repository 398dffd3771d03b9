"""The length that a file's header promises. FFmpeg would play a cut-off one as a shorter video."""

import math
import re
import struct
from typing import IO

_HEADER_BYTES = 4096
_LEADING_BOXES = 16  # the first fragment comes within this many
_MATROSKA = b"\x1a\x45\xdf\xa3"
_SEGMENT = b"\x18\x53\x80\x67"
_ASF = bytes.fromhex("3026b2758e66cf11")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def declared_size(file: IO[bytes]) -> int:
    """Return the size in bytes that the header declares, or 0 if it declares none."""
    file.seek(0)
    head = file.read(_HEADER_BYTES)
    if head.startswith(_MATROSKA) and (found := _after(head, _SEGMENT, 8)):
        width = 9 - found[1][0].bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(found[1][:width]) & unknown
        return 0 if size == unknown else found.start(1) + width + size
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        return _riff_end(file)
    if head.startswith(_ASF) and (found := _after(head, _ASF_PROPERTIES, 76)):
        size, flags = struct.unpack("<24xQ40xI", found[1])
        return 0 if flags & 1 else int(size)  # the flag marks a broadcast
    if head.startswith(b"FLV") and (found := _after(head, b"\x08filesize\x00", 8)):
        [size] = struct.unpack(">d", found[1])
        return int(size) if math.isfinite(size) else 0
    return 0


def is_fragmented(file: IO[bytes]) -> bool:
    """Whether it is an MP4 that is written a fragment at a time, and so promises no length."""
    position = 0
    for _ in range(_LEADING_BOXES):
        file.seek(position)
        header = file.read(16)
        if len(header) < 16:
            return False
        size, kind, large_size = struct.unpack(">I4sQ", header)
        if kind == b"moof":
            return True
        position += large_size if size == 1 else size
        if position >= 2**63:
            return False
    return False


def _after(head: bytes, marker: bytes, count: int) -> re.Match[bytes] | None:
    return re.search(re.escape(marker) + b"(.{%d})" % count, head, re.DOTALL)


def _riff_end(file: IO[bytes]) -> int:
    """An AVI over a gigabyte is a chain of chunks."""
    end = 0
    while True:
        start = file.seek(end + end % 2)  # chunks start at even offsets
        header = file.read(8)
        if not header.startswith(b"RIFF"):
            return end
        size = int.from_bytes(header[4:], "little")
        if size == 2**32 - 1:  # a live recording
            return 0
        end = start + 8 + size
