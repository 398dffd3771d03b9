"""The text files that users write: lines, and JSON Lines."""

import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from smartsight.errors import InputError

Row = TypeVar("Row", bound=BaseModel)
FilePath = str | os.PathLike[str]
PATH_TYPES = str, os.PathLike
_UNDECODED = re.compile("[\udc80-\udcff]")


def numbered_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, counted from 1, of UTF-8 or UTF-16 text."""
    try:
        with Path(path).open("rb") as raw:
            encoding = json.detect_encoding(raw.peek(4)[:4])
            with io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
                for number, line in enumerate(file, start=1):
                    if _UNDECODED.search(line):
                        raise InputError(f"{os.fspath(path)}, line {number}: this is not UTF-8.")
                    if (line := line.lstrip("\ufeff")).strip():  # joined files have several marks
                        yield number, line
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: it is not text.") from error


def parse(path: FilePath, number: int, line: str, model: type[Row]) -> Row:
    try:
        return model.model_validate_json(line)
    except ValidationError as error:
        raise InputError(f"{os.fspath(path)}, line {number}: {first_problem(error)}.") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ").replace(" at line 1 ", " at ")
    return f"{problem['loc'][0]}: {message}" if problem["loc"] else message
