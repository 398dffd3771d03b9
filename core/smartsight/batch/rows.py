"""A list of questions, in which a bad row is an error of its own."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from smartsight import jsonl
from smartsight.control import Control
from smartsight.errors import VideoError
from smartsight.options import Access
from smartsight.video.sources import beside, fetch, local_path, open_file

Questions = jsonl.FilePath | Iterable[Mapping[str, Any]]
_END_BYTES = 2**16


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    id: StrictInt | StrictStr
    video: str = Field(min_length=1, repr=False)
    question: str = Field(pattern=r"\S")
    start_s: float | None = None
    end_s: float | None = None
    choices: tuple[str, ...] | None = None


class BadRow(BaseModel):
    id: int | str
    error: str


def read_rows(questions: Questions) -> list[tuple[Row | BadRow, str]]:
    """Each with a digest of it as it was written, which moving the list does not change."""
    rows: dict[str, tuple[Row | BadRow, str]] = {}
    for place, line in _lines(questions):
        row, written = _parse(place, line), ""
        if str(row.id) in rows:
            row = BadRow(id=place, error=f"{place}: the id {row.id!r} is taken by an earlier row.")
        if isinstance(row, Row):
            written = hashlib.sha256(row.model_dump_json(exclude_none=True).encode()).hexdigest()
            folder_of = questions if isinstance(questions, jsonl.PATH_TYPES) else "list"
            row = row.model_copy(update={"video": beside(folder_of, row.video)})
        rows[str(row.id)] = row, written[:16]
    return list(rows.values())


def video_digest(source: str, access: Access) -> str:
    """Of a file's size and its two ends, which is quick. Empty for a URL or a missing file."""
    with suppress(VideoError, OSError):
        path = local_path(source)
        fetch(path, access, Control())
        with open_file(path) as file:
            head, size = file.read(_END_BYTES), path.stat().st_size
            file.seek(max(size - _END_BYTES, 0))
            return hashlib.sha256(b"%d" % size + head + file.read()).hexdigest()[:16]
    return ""


def _lines(questions: Questions) -> Iterator[tuple[str, str]]:
    if isinstance(questions, jsonl.PATH_TYPES):
        return ((f"line {number}", line) for number, line in jsonl.numbered_lines(questions))
    return ((f"row {n}", json.dumps(row, default=str)) for n, row in enumerate(questions, start=1))


def _parse(place: str, line: str) -> Row | BadRow:
    try:
        return Row.model_validate_json(line)
    except ValidationError as error:
        problem = f"{place}: {jsonl.first_problem(error)}."
    with suppress(ValueError, LookupError, TypeError):
        return BadRow(id=json.loads(line)["id"], error=problem)
    return BadRow(id=place, error=problem)
