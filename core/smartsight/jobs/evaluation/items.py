"""Labelled questions."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from smartsight.base.files import FilePath
from smartsight.base.tables import first_problem, read_table
from smartsight.errors import InputError
from smartsight.language import replies
from smartsight.media.sources import beside
from smartsight.options import Options
from smartsight.trace import Kind

DESCRIBE = "Describe what happens in this video in one or two sentences."
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
WordRule = Literal["content", "vript-hal"]


class Item(BaseModel):
    """A row of a labelled set. Which fields it has decides its kind."""

    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    id: str
    video: str = Field(repr=False)  # a URL can hold credentials
    start_s: float | None = None
    end_s: float | None = None
    task: str | None = None  # rows of a task are reported together; by default, rows of a kind
    question: str | None = None
    claim: str | None = None
    choices: tuple[str, ...] = ()
    answer: bool | int | str | None = None
    references: tuple[str, ...] | None = None  # none at all: the question's premise is false
    max_new_tokens: int | None = Field(default=None, ge=1)
    last_frame: bool = False  # the question is about a picture at the video's end
    word_rule: WordRule = "content"

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if self.references is None and self.answer is None:
            raise ValueError("a row needs an answer or references")
        if self.claim is None and self.references is None and not self.question:
            raise ValueError("a row needs a question or a claim")
        if self.kind != "open" and self.truth is None:
            wanted = "one of the choices, its letter or its index" if self.choices else "yes or no"
            raise ValueError(f"answer {self.answer!r} is not {wanted}")
        try:
            Options.parse({"choices": self.choices})
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def kind(self) -> Kind:
        if self.claim is not None:
            return "claim"
        if self.choices:
            return "choice"
        return "yes_no" if self.references is None and self.truth is not None else "open"

    @property
    def truth(self) -> int | None:
        """The index of the right choice, or 1 for yes and 0 for no."""
        answer = self.answer
        if not self.choices:
            truth = _TRUTHS.get(str(answer).strip(" .").lower())
            return None if truth is None else int(truth)
        if type(answer) is int:
            return answer if 0 <= answer < len(self.choices) else None
        return replies.chosen(str(answer), self.choices)

    @property
    def supporting_texts(self) -> tuple[str, ...]:
        return (str(self.answer),) if self.references is None else self.references

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


def read_items(path: FilePath) -> list[Item]:
    """A relative `video` is relative to the file. A row without an `id` gets its line number."""
    items = []
    for row in read_table(path):
        try:
            if row.problem:
                raise ValueError(row.problem)
            fields = row.fields | {"answer": _answer_meant(row.fields, row.choice_columns)}
            if fields.get("id") in (None, ""):
                fields["id"] = str(row.number)
            item = Item.model_validate(fields)
        except ValueError as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path}, {row.place}: {problem}.") from None
        items.append(item.model_copy(update={"video": beside(path, item.video)}))
    return checked(items, path)


def _answer_meant(fields: Mapping[str, Any], columns: Mapping[str, str]) -> Any:
    """The row's answer in a form that has one reading. One that could have two is an error."""
    answer, choices = fields.get("answer"), fields.get("choices")
    if columns and answer is not None:
        return _index_among(columns, str(answer))
    if answer is None or fields.get("references") is not None:
        return answer
    if choices and isinstance(choices, list):
        texts = list(map(str, choices))
        if type(answer) is not int or str(answer) not in texts:
            return answer
        if 0 <= answer < len(texts) and texts[answer] != str(answer):
            raise ValueError(
                f'answer {answer} may be the choice "{answer}" or the index of "{texts[answer]}"; '
                "write the right choice in quotes, or its letter"
            )
        return str(answer)
    if type(answer) is int and answer in (0, 1):
        if fields.get("claim") is not None:
            return bool(answer)
        word = "yes" if answer else "no"
        raise ValueError(
            f"answer {answer} may mean {word} or the number; "
            f'write "{word}", or give the number in references'
        )
    others = {key: value for key, value in fields.items() if key not in Item.model_fields}
    for key, value in others.items():
        # Columns such as a0, a1 and a2 differ only in their last character.
        series = [name for name in others if name[:-1] == key[:-1]]
        if _offers(value, answer) or _offers(series, answer):
            raise ValueError(
                f"{key!r} seems to hold the choices, or one of them; name it 'choices', "
                "name a column for each 'choice A', 'choice B' and so on, or remove it"
            )
    if fields.get("claim") is None and re.fullmatch(r"\(?[A-Za-z][.)]?", str(answer)):
        raise ValueError(
            f"answer {answer!r} is a lone letter, and the row has no choices; "
            'add them, write "yes" or "no" in full, or give the letter in references'
        )
    return answer


def _index_among(columns: Mapping[str, str], answer: str) -> int:
    """The header decides which column an answer names. Empty columns are not among the choices."""
    is_lettered = "a" in columns
    labels = list(ascii_lowercase if is_lettered else columns)
    cells = [columns.get(label, "") for label in labels]
    if (label := answer.strip("().").lower()) in columns:
        index: int | None = labels.index(label)
    elif is_lettered and answer.isdecimal() and answer not in cells:
        index = int(answer)
    else:
        index = replies.chosen(answer, cells)
    if index is None or index >= len(cells) or not cells[index]:
        raise ValueError(f"answer {answer!r} is not one of the choices, or a column that has one")
    if answer in cells and cells[index] != answer:
        raise ValueError(
            f'answer {answer} may be the choice "{answer}" or the column of "{cells[index]}"; '
            'write the right choice\'s letter, as in "(B)"'
        )
    return sum(map(bool, cells[:index]))


def _offers(value: object, answer: object) -> bool:
    """Whether this is a list of choices, of which the answer names one."""
    if not isinstance(value, list | dict) or len(value) < 2:
        return False
    is_index = type(answer) is int and 0 <= answer < len(value)
    return is_index or replies.chosen(str(answer), list(map(str, value))) is not None


def checked(items: list[Item], path: FilePath) -> list[Item]:
    if not items:
        raise InputError(f"{path} has no labelled rows.")
    [(commonest, count)] = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InputError(f"{path} has {count} rows with the id {commonest!r}.")
    return items
