"""What `find` and `summarize` return."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from smartsight.trace import OWN_RULES


@dataclass(frozen=True)
class Moment:
    """A range in which a claim holds."""

    start_s: float
    end_s: float
    confidence: float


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


def _scores(kind: str, confidence: float, accepted: bool | None) -> dict[str, Any]:
    return {
        "confidence": confidence,
        "calibrated": False,
        "why_uncalibrated": OWN_RULES,
        "kind": kind,
        "accepted": accepted,
        "tac": None,
    }
