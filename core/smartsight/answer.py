"""What a call returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from smartsight.scoring import Tac

FinishReason = Literal["stop", "length"]
Kind = Literal["open"]


@dataclass(frozen=True)
class Candidate:
    """One sampled answer. A loser that was stopped early ends at its vanishing point."""

    text: str
    token_ids: tuple[int, ...] = field(repr=False)
    logprobs: tuple[float, ...] = field(repr=False)  # per token, at temperature 1
    tac: Tac | None  # the score that it was compared on
    vav_token: int | None  # counted from 1; None if attention to the video never vanished
    frame_attention: tuple[float, ...] = field(repr=False)  # per time step, mean over its tokens


class Usage(BaseModel, frozen=True):
    input_tokens: int
    cached_input_tokens: int  # those of the input that were not prefilled again
    output_tokens: int  # of the answer; the losing candidates' are not counted

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Answer(BaseModel, frozen=True):
    """An answer and how far to trust it. Without a video, `confidence` and `tac` are None."""

    text: str
    confidence: float | None
    calibrated: bool
    kind: Kind
    tac: Tac | None  # of the whole answer
    seed: int
    finish_reason: FinishReason
    usage: Usage
    candidates: tuple[Candidate, ...] = Field(repr=False)
    winner: int = Field(repr=False)  # index into `candidates`
    times_s: tuple[float, ...] = Field(repr=False)  # where each time step is in its video
    segment_starts: tuple[int, ...] = Field(repr=False)  # the time steps that begin a segment
    accepted: bool | None = None
    attempts: int = 1

    @property
    def token_ids(self) -> tuple[int, ...]:
        return self.candidates[self.winner].token_ids

    @property
    def vav_token(self) -> int | None:
        return self.candidates[self.winner].vav_token

    def metadata(self) -> dict[str, Any]:
        """The plain JSON that every interface carries."""
        return {
            "confidence": self.confidence,
            "calibrated": self.calibrated,
            "kind": self.kind,
            "accepted": self.accepted,
            "attempts": self.attempts,
            "seed": self.seed,
            "tac": asdict(self.tac) if self.tac else None,
            "vav_token": self.vav_token,
        }
