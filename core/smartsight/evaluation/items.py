"""Labelled questions."""

import hashlib
from collections import Counter
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from smartsight import jsonl
from smartsight.answer import Kind
from smartsight.errors import InputError
from smartsight.language import replies
from smartsight.options import Options
from smartsight.video.sources import beside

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


def read_items(path: jsonl.FilePath) -> list[Item]:
    """A relative `video` is relative to the file. A row without an `id` gets its line number."""

    class Row(Item):
        id: str = ""

    items = []
    for number, line in jsonl.numbered_lines(path):
        row = jsonl.parse(path, number, line, Row)
        video = beside(path, row.video)
        items.append(
            Item.model_validate(row.model_dump() | {"id": row.id or str(number), "video": video})
        )
    return checked(items, path)


def checked(items: list[Item], path: jsonl.FilePath) -> list[Item]:
    if not items:
        raise InputError(f"{path} has no labelled rows.")
    [(commonest, count)] = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InputError(f"{path} has {count} rows with the id {commonest!r}.")
    return items
