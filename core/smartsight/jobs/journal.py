"""Results that grow a row at a time, as JSON Lines."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from smartsight.base.files import FilePath, naming_path, replacing, user_path
from smartsight.errors import InputError


class Journal:
    """A file that rows are appended to. A row is whole once its line has ended."""

    def __init__(self, path: FilePath) -> None:
        self.path = user_path(path)

    def rows(self) -> Iterator[dict[str, Any]]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.endswith(b"\n") and line.strip():
                    yield self._row(number, line)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the file against other processes."""
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"Results go in a file, and {str(self.path)!r} is not one.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(f"{self.path}.lock", blocking=False):
                yield
        except Timeout:
            raise InputError(f"Another process is writing {str(self.path)!r}.") from None

    def append(self, row: BaseModel | Mapping[str, Any]) -> None:
        with naming_path(self.path), self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a kill in mid-write left an unfinished line
                    file.seek(0)
                    file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            file.write(_line(row))
            file.flush()
            os.fsync(file.fileno())

    def replace(self, rows: Iterable[BaseModel | Mapping[str, Any]]) -> None:
        """Rewrite the file atomically: a kill or a full disk leaves the file as it was."""
        with replacing(self.path) as file:
            file.writelines(map(_line, rows))

    def _row(self, number: int, line: bytes) -> dict[str, Any]:
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise InputError(f"{self.path}, line {number}: this is not a row of results.")
        return row


def _line(row: BaseModel | Mapping[str, Any]) -> bytes:
    if isinstance(row, BaseModel):
        text = row.model_dump_json()
    else:
        text = json.dumps(row, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"
