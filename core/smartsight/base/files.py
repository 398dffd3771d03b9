"""Reading and writing the files that users name."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import chardet

from smartsight.errors import InputError

FilePath = str | os.PathLike[str]
PATH_TYPES = str, os.PathLike


def user_path(path: FilePath) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, this accepts a file name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: FilePath) -> str:
    """The text of a file in any common encoding, with its line ends as `\\n`."""
    try:
        data = user_path(path).read_bytes()
        guess = chardet.detect(
            data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1
        )
        text = data.decode(guess["encoding"] or "utf-8")
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: it is not a text file.") from error
    # Files that were joined have several byte-order marks.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def naming_path(path: FilePath) -> Iterator[None]:
    """Add the path to an `OSError` that has none, such as the one for a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Write a file all at once, so that a kill or a full disk leaves the old one as it was."""
    target = user_path(path)
    if target.exists() and not target.is_file():  # such as /dev/stdout, which cannot be replaced
        with naming_path(target), target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.new")
    try:
        with naming_path(target), draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
