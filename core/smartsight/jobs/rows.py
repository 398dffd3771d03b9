"""A list of questions, in which a bad row is an error of its own."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from smartsight.base.files import PATH_TYPES, FilePath
from smartsight.base.tables import TableRow, first_problem, read_table, row_of
from smartsight.media.sources import beside

Questions = FilePath | Iterable[Mapping[str, Any]]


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
    for given in _table(questions):
        row, place, written = _parse(given), given.place, ""
        if str(row.id) in rows:
            row = BadRow(id=place, error=f"{place}: the id {row.id!r} is taken by an earlier row.")
        if isinstance(row, Row):
            written = hashlib.sha256(row.model_dump_json(exclude_none=True).encode()).hexdigest()
            folder_of = questions if isinstance(questions, PATH_TYPES) else "list"
            row = row.model_copy(update={"video": beside(folder_of, row.video)})
        rows[str(row.id)] = row, written[:16]
    return list(rows.values())


def _table(questions: Questions) -> list[TableRow]:
    if isinstance(questions, PATH_TYPES):
        return read_table(questions)
    # By way of JSON, so that paths become text as they are in a file.
    plain = (json.loads(json.dumps(row, default=str)) for row in questions)
    return [row_of(row, number) for number, row in enumerate(plain, start=1)]


def _parse(given: TableRow) -> Row | BadRow:
    problem = given.problem
    if not problem:
        try:
            return Row.model_validate(given.fields)
        except ValidationError as error:
            problem = first_problem(error)
    row_id = given.fields.get("id")
    usable_id = row_id if isinstance(row_id, int | str) else given.place
    return BadRow(id=usable_id, error=f"{given.place}: {problem}.")
