"""What a call returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from smartsight.messages import ToolCall
from smartsight.report.page import render
from smartsight.scoring import Tac
from smartsight.trace import Kind, Signals, Trace

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class Candidate:
    """One sampled answer. A loser that was stopped early ends where it was compared."""

    text: str
    token_ids: tuple[int, ...] = field(repr=False)
    logprobs: tuple[float, ...] = field(repr=False)  # per token, at temperature 1
    tac: Tac | None  # up to the vanishing point, or of the whole text without `early_stop`
    early_tac: Tac | None = field(repr=False)  # always up to the vanishing point
    vav_token: int | None  # counted from 1; None if attention to the video never vanished
    frame_attention: tuple[float, ...] = field(repr=False)  # per time step, mean over its tokens
    opening: str = field(repr=False)  # its text when the winner was chosen
    finish_reason: FinishReason | None = field(repr=False)  # None if it was stopped early
    signals: Signals = field(repr=False)  # those that it was compared on
    # Per token, its attention to the videos and to the tokens generated before it:
    to_video: tuple[float, ...] = field(default=(), repr=False)
    to_text: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Span:
    """A word or a sentence, which stands at `text[start:end]` of the answer."""

    text: str
    start: int
    end: int
    level: Literal["word", "sentence"]
    confidence: float  # the chance that the video supports it; for a sentence, its words' mean
    signals: Signals = field(repr=False)

    @property
    def doubtful(self) -> bool:
        return self.confidence < 0.5


@dataclass(frozen=True)
class Alternative:
    """One of a question's choices."""

    text: str
    confidence: float
    signals: Signals = field(repr=False)


@dataclass(frozen=True)
class Evidence:
    """A range of frames, or a line of speech or screen text, that the model was shown."""

    source: Literal["frames", "speech", "screen"]
    start_s: float
    end_s: float
    text: str = ""
    video: int = 0  # which of the conversation's videos it is from

    def metadata(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "video"}


@dataclass(frozen=True)
class Reasoning:
    """A piece of `Answer.reasoning` in a stream."""

    text: str


class Usage(BaseModel, frozen=True):
    input_tokens: int
    cached_input_tokens: int  # the input tokens that were reused from the cache
    output_tokens: int  # of the answer; the losing candidates' are not counted
    reasoning_tokens: int = 0  # the output tokens that came before the answer

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Answer(BaseModel, frozen=True):
    """An answer and how far to trust it. Without a video, `confidence` and `tac` are None.

    Example:
        answer = engine.ask("clip.mp4", "What color is the ball?")
        print(answer.text, answer.confidence)
    """

    text: str
    reasoning: str = Field(default="", repr=False)  # a reasoning model's <think> text
    tool_calls: tuple[ToolCall, ...] = ()  # at most one, and then `text` is empty
    confidence: float | None = None
    calibrated: bool = False
    why_uncalibrated: str | None = Field(default=None, repr=False)
    kind: Kind = "open"
    tac: Tac | None  # of the whole answer
    seed: int
    finish_reason: FinishReason
    usage: Usage
    candidates: tuple[Candidate, ...] = Field(repr=False)
    winner: int = Field(repr=False)  # index into `candidates`
    times_s: tuple[float, ...] = Field(repr=False)  # where each time step is in its video
    segment_starts: tuple[int, ...] = Field(repr=False)  # the time steps that begin a segment
    signals: Signals = Field(default={}, repr=False)  # what the confidence came from
    drivers: dict[str, float] = Field(default={}, repr=False)  # each signal's push, in log-odds
    spans: tuple[Span, ...] = Field(default=(), repr=False)
    alternatives: tuple[Alternative, ...] = Field(default=(), repr=False)
    fields: dict[str, float] = Field(default={}, repr=False)  # each JSON value's confidence
    focus: tuple[float, ...] = Field(default=(), repr=False)  # by time step; see `moment_s`
    evidence: tuple[Evidence, ...] = Field(default=(), repr=False)  # most relevant first
    coverage: float | None = Field(default=None, repr=False)  # see docs/long-videos.md
    accepted: bool | None = None
    attempts: int = 1
    trace: Trace | None = Field(default=None, repr=False, exclude=True)  # None without a confidence
    # Only `to_html` needs these, so they are left out of what frameworks log:
    question: str = Field(default="", repr=False, exclude=True)
    video_names: tuple[str, ...] = Field(default=(), repr=False, exclude=True)
    ranges_s: tuple[tuple[float, float], ...] = Field(default=(), repr=False, exclude=True)
    pictures: tuple[str, ...] = Field(default=(), repr=False, exclude=True)  # JPEG, by time step
    signal_titles: dict[str, str] = Field(default={}, repr=False, exclude=True)

    @property
    def token_ids(self) -> tuple[int, ...]:
        return self.candidates[self.winner].token_ids if self.candidates else ()

    @property
    def vav_token(self) -> int | None:
        return self.candidates[self.winner].vav_token if self.candidates else None

    @property
    def moment_s(self) -> float | None:
        """The time whose share of attention is furthest above what the model usually gives it."""
        return self.times_s[self.focus.index(max(self.focus))] if self.focus else None

    def metadata(self) -> dict[str, Any]:
        """Return the scores as plain JSON, as the adapters attach them to a response."""
        return {
            "confidence": self.confidence,
            "calibrated": self.calibrated,
            "why_uncalibrated": self.why_uncalibrated,
            "kind": self.kind,
            "accepted": self.accepted,
            "attempts": self.attempts,
            "seed": self.seed,
            "tac": asdict(self.tac) if self.tac else None,
            "vav_token": self.vav_token,
            "evidence": [item.metadata() for item in self.evidence],
            "coverage": self.coverage,
            "fields": dict(self.fields),
        }

    def to_html(self) -> str:
        """Return a self-contained HTML page that explains the answer's confidence."""
        return render(dict(self), whole_page=True)

    def _repr_html_(self) -> str:
        return render(dict(self), whole_page=False)


Streamed = str | Reasoning | Answer


class Verdict(float):
    """The probability that a claim holds. `answer` has the rest, with the claim as its text."""

    answer: Answer

    def __new__(cls, answer: Answer) -> Verdict:
        assert answer.confidence is not None
        verdict = super().__new__(cls, answer.confidence)
        verdict.answer = answer
        return verdict

    def __getnewargs__(self) -> tuple[Any]:
        return (self.answer,)

    def metadata(self) -> dict[str, Any]:
        return self.answer.metadata()
