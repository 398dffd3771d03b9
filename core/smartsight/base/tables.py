"""Lists of questions and labels, as JSON Lines, a JSON array, or a spreadsheet's CSV or TSV."""

import ast
import csv
import json
import math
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
_ITEM_COLUMN = re.compile(r"(?:(choice|option|reference)s?_?0*)?([a-z]|(?<=.)\d+)")
# A column such as "start" or "end_frame", which does not say that it is in seconds.
_OTHER_TIME = re.compile(r"(start|end)(?:_.+|time|secs?)?")
_QUOTED = re.compile(r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_WHOLE_NUMBER = re.compile(r"(0|[1-9]\d{0,17})(?:[.,]0+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")


class TableRow(NamedTuple):
    number: int  # counted from 1: the line in the file, or the place in an array
    unit: str  # "line" or "row"
    fields: dict[str, Any]
    problem: str = ""  # why it could not be read
    choice_columns: Mapping[str, str] = {}  # each cell by its column's letter or number, in order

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
    for name, item in list(fields.items()):
        if name in _SECONDS and isinstance(item, str):
            fields[name] = _seconds(item)
        elif isinstance(item, float) and math.isnan(item):  # This is pandas' empty cell.
            del fields[name]
        elif name in _NUMBERS and isinstance(item, float) and item.is_integer():
            fields[name] = int(item)
    return TableRow(number, unit, fields, _unread_time(fields))


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{problem['loc'][0]}: {message}" if problem["loc"] else message


def _unread_time(fields: Mapping[str, Any]) -> str:
    """To pass over such a column would answer about the whole video."""
    for name, item in fields.items():
        edge = _OTHER_TIME.fullmatch(name)
        if edge and f"{edge[1]}_s" not in fields and re.fullmatch(r"\d[\d:.,]* ?s?", str(item)):
            return f"{name!r} seems to hold a time; give it in seconds as {edge[1]}_s, or remove it"
    return ""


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
                return list(_records(path, lines, delimiter, start))
    return None


def _records(path: FilePath, lines: list[str], delimiter: str, start: int) -> Iterator[TableRow]:
    lines = [f"{line}\n" for line in lines]
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    try:
        header = [_field_name(cell) for cell in next(reader)]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path} has two columns named {repeated[0]!r}.")
        number = start + reader.line_num + 1
        for record in reader:
            end = start + reader.line_num
            # A stray quote is harmless within a line, but across lines it swallows rows.
            if any("\n" in cell for cell in record):
                next(csv.reader(lines[number - 1 : end], reader.dialect, strict=True))
            cells = [cell.strip() for cell in record]
            if any(cells[len(header) :]):
                problem = f"it has more cells than the header; quote text that has {delimiter!r}"
                yield TableRow(number, "line", {}, problem)
            elif any(cells) and list(map(_field_name, cells)) != header:
                yield _typed(dict(zip(header, cells, strict=False)), number)
            number = end + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: a quote is not closed ({error}).") from error


def _typed(cells: Mapping[str, str], number: int) -> TableRow:
    """A spreadsheet's cells are all text. This gives them the types that JSON would have."""
    fields: dict[str, Any] = {}
    columns: dict[str, str] = {}
    for name, cell in cells.items():
        name = "choices" if name == "options" else name
        item = None if name in _LISTS else _ITEM_COLUMN.fullmatch(name)
        if item and item[1] != "reference" and (item[1] or {"a", "b"} <= cells.keys()):
            columns[item[2]] = cell
        elif cell and item and item[1]:
            fields.setdefault("references", []).append(cell)
        elif cell:
            fields[name] = _listed(cell) if name in _LISTS else cell
    columns = {label: columns[label] for label in sorted(columns, key=lambda text: text.zfill(9))}
    if choices := list(filter(None, columns.values())):
        fields["choices"] = choices
    for name in _NUMBERS:
        is_choice = name == "answer" and fields.get(name) in fields.get("choices", ())
        if not is_choice and (whole := _WHOLE_NUMBER.fullmatch(fields.get(name, ""))):
            fields[name] = int(whole[1])
    return row_of(fields, number, "line")._replace(choice_columns=columns if choices else {})


def _listed(cell: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(items := json.loads(cell), list):
            return list(map(str, items))
    # Each text is read alone, because pandas writes a NumPy array with no commas.
    if re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):
        with suppress(ValueError, SyntaxError):
            return list(map(ast.literal_eval, _QUOTED.findall(cell)))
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
    return "_".join(re.sub(r"[-()\[\]]", " ", heading).casefold().split())
