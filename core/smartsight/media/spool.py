"""A download or a caller's file object, copied to disk so that it can be searched."""

import errno
import hashlib
import io
import tempfile
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

from smartsight.errors import VideoError


class Spool:
    """Its file has no name, so that nothing is left behind however the process ends."""

    def __init__(self, chunks: Iterable[bytes], limit_bytes: int, label: str | None = None) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        close = weakref.finalize(self, self._file.close)
        hashed, self.size = hashlib.sha256(), 0
        try:
            for chunk in chunks:
                self.size += len(chunk)
                if self.size > limit_bytes:
                    raise VideoError(f"it is larger than the limit of {limit_bytes:,} bytes")
                hashed.update(chunk)
                self._file.write(chunk)
            self._file.flush()
        except OSError as error:
            with suppress(OSError):  # closing writes what is left, and fails the same way
                close()
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise VideoError(f"{error.strerror} in {tempfile.gettempdir()!r}") from error
            raise
        except BaseException:
            close()
            raise
        self.digest, self.label = hashed.hexdigest(), label or f"of {self.size} bytes"

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ([self.read_at(0, self.size)], self.size, self.label)

    def open(self) -> IO[bytes]:
        """A reader with a position of its own."""
        return io.BufferedReader(_Cursor(self))

    def read_at(self, position: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(position)
            return self._file.read(count)


class _Cursor(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool, self._position = spool, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._spool.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
