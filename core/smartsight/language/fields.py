"""The values in a JSON text, which may be unfinished."""

import json
import re
from typing import NamedTuple

_TOKEN = re.compile(r'"((?:[^"\\]|\\.)*)(")?(\s*:)?|\[\]|[\[\]{}]|[^\s,:\[\]{}"]+')


class Field(NamedTuple):
    """A string, without its quotes, or a number, true, false, null or [], at `start:end`."""

    path: tuple[str, ...]  # the keys that lead to it; a list's items share theirs
    text: str
    start: int
    end: int
    is_string: bool

    @property
    def dotted(self) -> str:
        return ".".join(self.path)

    @property
    def statement(self) -> str:
        value = self.text
        if self.is_string and "\\" in value:
            value = json.loads(f'"{value}"')
        return f"{self.path[-1].replace('_', ' ')}: {value}" if self.path else value


def fields_of(text: str) -> list[Field]:
    found = []
    keys: list[str | None] = []  # the current key of each open object or list
    for token in _TOKEN.finditer(text):
        if token[0] in ("{", "["):
            keys.append(None)
        elif token[0] in ("}", "]"):
            del keys[-1:]
        elif token[3]:  # a colon follows, so the string is a key
            keys[-1:] = [token[1]]
        else:
            group = 0 if token[1] is None else 1
            path = tuple(key for key in keys if key is not None)
            found.append(Field(path, token[group], *token.span(group), is_string=bool(group)))
    return found
