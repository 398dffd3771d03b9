"""All that a confidence is computed from, as plain data that can be saved and loaded."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["choice", "yes_no", "claim", "open"]
# What it takes to answer a question or to check a claim.
Sort = Literal[
    "general",  # it adds nothing to its answer, as in "What happens?"
    "presence",  # seeing what is there
    "absence",
    "first",  # which of several things comes first
    "last",
    "second",
    "sequence",  # any other matter of order
    "count",
    "direction",
    "reason",  # a cause, a purpose, a forecast or a measurement
    "follow-up",  # a yes/no question about words, whose subject is in an earlier turn
    "foreign",  # it is not in English
    "unknown",  # the classifier could not tell, or could not be loaded
]
Signals = dict[str, float]  # by the signals' names
OWN_RULES = "it follows the rules for long videos, speech and screen text"


class Settings(BaseModel, frozen=True, extra="forbid"):
    """The options that move the signals."""

    num_frames: int
    quantize: str | None
    num_candidates: int
    temperature: float
    selection: str
    early_stop: bool

    def cover(self, others: Settings, kind: Kind) -> bool:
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
    path: str | None = None  # of a JSON value, with full stops between its keys


class Grounds(BaseModel, frozen=True):
    """What an answer rests on. The defaults are those of a short clip that was seen whole."""

    coverage: float = 1  # the share of the range that was examined closely enough to deny a thing
    is_selected: bool = False  # the frames were chosen from a long video
    # If windows were searched for the statement, how many, and what SigLIP made of the best:
    windows: int = 0
    scenes: float = 1
    match: float = 0
    is_denial: bool = False  # what was checked is the thing that the statement denies
    must_hold_throughout: bool = False  # so that seeing it once does not prove it
    told: float = 0  # the chance that the question is about words, in a video that has some
    by_words: bool = False  # the lines judge the answer, and the frames do not
    is_unheard: bool = False  # it is about speech, and speech was turned off
    is_unplaced: bool = False  # it names a place in the video that could not be found
    # For each choice or sentence, the chances that a line implies it, and that one rules it out:
    support: tuple[float, ...] = ()
    conflict: tuple[float, ...] = ()
    order: tuple[float, ...] = ()  # by the timeline, each choice's chance to be first, or last
    certainty: float | None = None  # the least for an answer that is read off the timeline


class Trace(BaseModel, frozen=True):
    """One attempt at an answer about a video. `assess` turns it into a confidence.

    Example:
        >>> saved = answer.trace.model_dump_json()
        >>> assess(Trace.model_validate_json(saved), engine.profile).confidence
    """

    kind: Kind
    sort: Sort = "presence"
    question: str = ""
    text: str = ""
    is_json: bool = False
    # The choice that the reply names, or 1 for yes and 0 for no. Where it is None, the profile
    # picks the likeliest.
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
    has_earlier_turns: bool = False
    is_constrained: bool = False  # the call had tools or a schema
    had_text: bool = False  # the model was shown lines of speech or screen text
    is_featureless: bool = False  # every frame was one colour, or noise
    grounds: Grounds = Grounds()
    missing: str = ""  # a thing that the question presumes, and that the answer says is not there
    detail: Trace | None = None  # what follows a yes or a no, as an open answer
    decisions: tuple[Trace, ...] = ()  # JSON values that were decided as claims or choices
    earlier: tuple[Trace, ...] = ()  # the call's attempts before this one

    @property
    def judged_as(self) -> Kind:
        """Whose formula applies. A yes/no question that was put as a statement is a claim."""
        return "claim" if self.kind == "yes_no" and self.statements else self.kind
