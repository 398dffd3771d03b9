"""What a run saves. Reports and profiles are made from this alone, with no model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from smartsight.base.files import FilePath, read_text
from smartsight.confidence.rules import Rule
from smartsight.errors import InputError
from smartsight.jobs.journal import Journal
from smartsight.trace import Kind, Settings, Signals, Statement, Trace


class Header(BaseModel):
    """The first line of the file. A run resumes only if its header is the same."""

    smartsight_records: Literal[1] = 1
    model: str
    weights: str
    settings: Settings
    encoder: str
    rule: Rule
    compared_tokens: int | None
    run: dict[str, Any]  # everything else that would change a record


class Grade(BaseModel):
    right: bool
    # For open answers:
    precision: float | None = None
    recall: float | None = None
    words: int | None = None

    @property
    def f1(self) -> float:
        precision = self.precision or 0
        recall = self.recall or 0
        return 2 * precision * recall / (precision + recall or 1)


class Word(BaseModel):
    text: str
    supported: bool
    confidence: float
    signals: Signals


class Rival(BaseModel):
    """A candidate as it stood when the winner was chosen."""

    text: str
    short: bool
    signals: dict[str, float]
    grade: Grade


class Record(BaseModel):
    id: str
    digest: str  # of the labelled row
    clip: str
    video_digest: str = ""  # empty for a URL, whose content is not checked
    task: str
    asked_as: Kind
    truth: int | None

    text: str
    kind: Kind
    said: int | None  # the choice's index, or 1 for yes and 0 for no
    grade: Grade
    confidence: float
    calibrated: bool
    attempts: int
    accepted: bool | None
    signals: Signals
    alternatives: list[Signals]
    picked_by_profile: bool  # if so, another profile may pick another choice
    words: list[Word]
    candidates: list[Rival]
    methods: dict[str, Grade]
    trace: Trace | None = None  # the format does not require it

    def as_trace(self) -> Trace:
        """The saved trace, or else as much of one as the other fields hold."""
        if self.trace:
            return self.trace
        statements = {
            "choice": [Statement(text="", signals=signals) for signals in self.alternatives],
            "claim": [Statement(text="", signals=self.signals)],
            "open": [Statement(text=word.text, signals=word.signals) for word in self.words],
        }
        return Trace(
            kind=self.kind,
            text=self.text,
            said=None if self.picked_by_profile else self.said,
            signals=self.signals,
            statements=tuple(statements.get(self.kind, ())),
        )

    @property
    def has_references(self) -> bool:
        return self.grade.precision is not None


def read_records(path: FilePath) -> tuple[Header, list[Record]]:
    """Of the records with one id, the last counts."""
    rows = Journal(path).rows()
    try:
        header = Header.model_validate(next(rows, {}))
        return header, list({row["id"]: Record.model_validate(row) for row in rows}.values())
    except (ValidationError, KeyError) as error:
        raise InputError(f"{path} does not hold records that this release reads.") from error


def save_records(path: Path, header: Header, records: Sequence[Record]) -> None:
    Journal(path).replace([header, *records])


def holds_records(path: FilePath) -> bool:
    return '"smartsight_records"' in read_text(path).lstrip().partition("\n")[0]
