"""What `find`, `summarize` and `watch` give."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from smartsight.trace import OWN_RULES

Reason = Literal["lost", "covered", "frozen", "behind"]


@dataclass(frozen=True)
class Moment:
    """A range in which a claim holds."""

    start_s: float
    end_s: float
    confidence: float


@dataclass(frozen=True)
class Alert(Moment):
    """An event in a stream, as far as it had gone when it became sure."""

    claim: str
    clock: datetime  # at `start_s`; for a recording, when it was found
    clip: Path | None = None
    report: Path | None = None

    def metadata(self) -> dict[str, Any]:
        """Return the alert as plain JSON."""
        paths = {"clip": self.clip and str(self.clip), "report": self.report and str(self.report)}
        return {"type": "alert", **asdict(self), "clock": _as_text(self.clock), **paths}


@dataclass(frozen=True)
class Gap:
    """A stretch of a stream in which an event would have given no alert.

    It is reported when it is noticed, with no `end_s`, and again when it is over.
    """

    reason: Reason
    start_s: float
    end_s: float | None
    clock: datetime  # at `start_s`
    cause: str

    def metadata(self) -> dict[str, Any]:
        """Return the gap as plain JSON."""
        return {"type": "gap", **asdict(self), "clock": _as_text(self.clock)}

    def __str__(self) -> str:
        if self.end_s is None:
            return f"Not watching ({self.reason}): {self.cause}."
        return f"Watching again, after {self.end_s - self.start_s:.0f} s ({self.reason})."


class Moments(list[Moment]):
    """A list in time order. An empty one is no all-clear: `chance` says how likely the claim is."""

    def __init__(
        self, moments: Iterable[Moment] = (), chance: float = 0.0, accepted: bool | None = None
    ) -> None:
        super().__init__(moments)
        self.accepted = accepted  # under a gate, whether any moment meets it
        self.chance = chance  # of the likeliest range, even if that was too unlikely to be listed

    def metadata(self) -> dict[str, Any]:
        """Return the moments as plain JSON, with the keys that a gate reads of a claim."""
        moments = [asdict(moment) for moment in self]
        return _scores("claim", self.chance, self.accepted) | {"moments": moments}


@dataclass(frozen=True)
class Chapter:
    """A sentence about a range, and how far that range supports it."""

    start_s: float
    end_s: float
    text: str
    confidence: float
    accepted: bool | None = None


@dataclass(frozen=True)
class Summary:
    """A sentence or a few about a whole video, and its chapters in time order."""

    text: str
    confidence: float
    chapters: tuple[Chapter, ...]
    accepted: bool | None = None

    def metadata(self) -> dict[str, Any]:
        """Return the chapters as plain JSON, with the keys that a gate reads of an answer."""
        chapters = [asdict(chapter) for chapter in self.chapters]
        return _scores("open", self.confidence, self.accepted) | {"chapters": chapters}


def _as_text(clock: datetime) -> str:
    return clock.isoformat(timespec="seconds")


def _scores(kind: str, confidence: float, accepted: bool | None) -> dict[str, Any]:
    return {
        "confidence": confidence,
        "calibrated": False,
        "why_uncalibrated": OWN_RULES,
        "kind": kind,
        "accepted": accepted,
        "tac": None,
    }
