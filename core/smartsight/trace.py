"""All that a confidence is computed from, as plain data that can be saved and loaded."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["choice", "yes_no", "claim", "open"]
Signals = dict[str, float]  # by the signals' names


class Settings(BaseModel, frozen=True, extra="forbid"):
    """The options that move the signals."""

    num_frames: int
    quantize: str | None
    num_candidates: int
    temperature: float
    selection: str
    early_stop: bool

    def cover(self, others: "Settings", kind: Kind) -> bool:
        """Whether a formula for this kind, fitted under these settings, holds under the others."""
        if kind == "open":
            return self == others
        # The other kinds' signals involve no sampling.
        return (self.num_frames, self.quantize) == (others.num_frames, others.quantize)


class Statement(BaseModel, frozen=True):
    """A part of an answer that gets a probability of its own."""

    text: str  # a word has "not" before it if its clause denies it
    start: int = 0  # its place in the trace's text, if it has one
    end: int = 0
    signals: Signals = {}


class Trace(BaseModel, frozen=True):
    """One attempt at an answer about a video. `assess` turns it into a confidence.

    Example:
        >>> saved = answer.trace.model_dump_json()
        >>> assess(Trace.model_validate_json(saved), engine.profile).confidence
    """

    kind: Kind
    question: str = ""
    text: str = ""
    is_json: bool = False
    # The choice that the reply names, or 1 for yes and 0 for no. Where it is None, the profile
    # picks the likeliest choice.
    said: int | None = None
    signals: Signals = {}  # of a yes or no, or of a whole open answer
    statements: tuple[Statement, ...] = ()  # the choices, a claim's sentences, or an answer's words
    sentences: tuple[Statement, ...] = ()  # an open answer's sentences, or its JSON values

    token_ids: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    frame_attention: tuple[float, ...] = ()  # by time step

    weights: str = ""  # the model's fingerprint
    settings: Settings | None = None
    videos: int = 1
    is_constrained: bool = False  # the call had tools or a schema
    had_text: bool = False  # a library showed the model what is said in the video
    is_featureless: bool = False  # every frame was one colour, or noise
    earlier: tuple["Trace", ...] = ()  # the call's attempts before this one
