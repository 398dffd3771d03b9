"""A download or a caller's file object, copied to disk so that it is seekable."""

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
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        close = weakref.finalize(self, self._file.close)
        hashed = hashlib.sha256()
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
        self.digest = hashed.hexdigest()
        self.label = label or f"of {self.size} bytes"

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
        self._spool = spool
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._spool.size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
