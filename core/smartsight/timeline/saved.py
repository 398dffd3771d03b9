"""Parts of timelines in a folder. It is bounded, and only its owner can read it."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from smartsight.base.files import user_path

LIMIT_BYTES = 2**29
_VERSION = 1  # parts that were made another way are not found, and in time are evicted
_SUFFIX = ".timeline"


class SavedParts:
    """A part can always be made again, so a folder that cannot be used only loses the saving."""

    def __init__(self, folder: str) -> None:
        self._folder = user_path(folder)

    def get(self, key: object) -> dict[str, Any] | None:
        path = self._path(key)
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                part = dict(arrays)
            path.touch()  # the least recently used go first
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return None
        return part

    def put(self, key: object, arrays: Mapping[str, Any]) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A temporary file is created for its owner alone. One that a kill leaves is evicted.
            handle, draft = tempfile.mkstemp(_SUFFIX, dir=self._folder)
            with os.fdopen(handle, "wb") as file:
                np.savez_compressed(file, **arrays)
            Path(draft).replace(self._path(key))
            self._evict()

    def _evict(self) -> None:
        files = [(path.stat(), path) for path in self._folder.glob(f"*{_SUFFIX}")]
        kept_bytes = 0
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            kept_bytes += stat.st_size
            if kept_bytes > LIMIT_BYTES:
                path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return self._folder / (
            hashlib.sha256(ascii((_VERSION, key)).encode()).hexdigest() + _SUFFIX
        )
