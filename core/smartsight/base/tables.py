"""Lists of questions and labels, as JSON Lines, a JSON array, or a spreadsheet's CSV or TSV."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from smartsight.base.files import FilePath, read_text
from smartsight.errors import InputError

_DELIMITERS = "\t,;|"
_LISTS = "choices", "references"
_NUMBERS = "id", "answer", "max_new_tokens"
_SECONDS = "start_s", "end_s"
# A column that holds one item of a list, such as "choice 2", "option_b" or plain "A".
_ITEM_COLUMN = re.compile(r"(choice|option|reference)s?_?(?:\d+|[a-z])|[a-z]")
_WHOLE_NUMBER = re.compile(r"(0|[1-9]\d{0,17})(?:[.,]0+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")


class TableRow(NamedTuple):
    number: int  # counted from 1: the line in the file, or the place in an array
    unit: str  # "line" or "row"
    fields: dict[str, Any]
    problem: str = ""  # why it could not be read

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"


def read_table(path: FilePath) -> list[TableRow]:
    """The form is told from the content. Blank lines and empty cells count as absent."""
    text = read_text(path)
    with suppress(ValueError, RecursionError):
        if isinstance(whole := json.loads(text), list):
            return [row_of(value, number) for number, value in enumerate(whole, start=1)]
        if isinstance(whole, dict):
            return [row_of(whole, 1, "line")]
    if not text.lstrip().startswith("{") and (rows := _spreadsheet(path, text)) is not None:
        return rows
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rows = [_json_line(line, number) for number, line in lines]
    opening = lines[0][1].strip() if lines else "{"
    if opening == "[" or (not opening.startswith("{") and all(row.problem for row in rows)):
        raise InputError(f"Cannot read {str(path)!r}: {_why_unreadable(text)}.")
    return rows


def row_of(value: object, number: int, unit: str = "row") -> TableRow:
    if not isinstance(value, Mapping):
        return TableRow(number, unit, {}, "a row has to be an object")
    # An exact key wins over another spelling of it.
    fields = {_field_name(str(key)): item for key, item in value.items()}
    fields |= {key: item for key, item in value.items() if key in fields}
    if fields.get("choices") is None and isinstance(fields.get("options"), list | tuple):
        fields["choices"] = fields.pop("options")
    return TableRow(number, unit, fields)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{problem['loc'][0]}: {message}" if problem["loc"] else message


def _json_line(line: str, number: int) -> TableRow:
    try:
        return row_of(json.loads(line), number, "line")
    except (ValueError, RecursionError) as error:
        return TableRow(number, "line", {}, f"Invalid JSON: {getattr(error, 'msg', error)}")


def _why_unreadable(text: str) -> str:
    if text.lstrip().startswith("["):
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            return f"its JSON is invalid: {error}"
    return "it is neither JSON nor a table with a column named video"


def _spreadsheet(path: FilePath, text: str) -> list[TableRow] | None:
    """The header is the first line with a column named `video`, which also shows the delimiter."""
    for start, line in enumerate(lines := text.split("\n")):
        for delimiter in _DELIMITERS:
            header = [_field_name(cell.strip().strip('"')) for cell in line.split(delimiter)]
            if "video" in header and len(header) > 1:
                return list(_records(path, "\n".join(lines[start:]), delimiter, start))
    return None


def _records(path: FilePath, text: str, delimiter: str, lines_before: int) -> Iterator[TableRow]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        header = [_field_name(cell) for cell in next(reader)]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path} has two columns named {repeated[0]!r}.")
        number = lines_before + reader.line_num + 1
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells[len(header) :]):
                problem = f"it has more cells than the header; quote text that has {delimiter!r}"
                yield TableRow(number, "line", {}, problem)
            elif any(cells) and list(map(_field_name, cells)) != header:
                yield TableRow(number, "line", _typed(dict(zip(header, cells, strict=False))))
            number = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {lines_before + reader.line_num}: {error}.") from error


def _typed(cells: Mapping[str, str]) -> dict[str, Any]:
    """A spreadsheet's cells are all text. This gives them the types that JSON would have."""
    fields: dict[str, Any] = {}
    for name, cell in cells.items():
        name = "choices" if name == "options" else name
        if not cell:
            continue
        if name in _LISTS:
            fields[name] = _listed(cell)
        elif (item := _ITEM_COLUMN.fullmatch(name)) and (item[1] or {"a", "b"} <= cells.keys()):
            fields.setdefault("references" if item[1] == "reference" else "choices", []).append(
                cell
            )
        else:
            fields[name] = _seconds(cell) if name in _SECONDS else cell
    for name in _NUMBERS:
        is_choice = name == "answer" and fields.get(name) in fields.get("choices", ())
        if not is_choice and (whole := _WHOLE_NUMBER.fullmatch(fields.get(name, ""))):
            fields[name] = int(whole[1])
    return fields


def _listed(cell: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(items := json.loads(cell), list):
            return list(map(str, items))
    return [item.strip() for item in re.split(r"[|\n]", cell) if item.strip()]


def _seconds(cell: str) -> float | str:
    """A cell that is no time stays text, and the row's own check names it."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # 1,500 may be one and a half, or 1500
        return cell
    cell = cell.replace(",", ".")
    if clock := _CLOCK.fullmatch(cell):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
    return cell


def _field_name(heading: str) -> str:
    return "_".join(heading.casefold().split())
