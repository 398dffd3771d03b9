"""A calibration profile: for one model, how signals become a probability."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError
from scipy.special import expit

from smartsight.answer import Kind
from smartsight.errors import InputError
from smartsight.files import replacing, user_path

FORMAT = 1
Rule = Literal["greedy", "tac", "agreement", "support"]
Signal = Literal[
    "tac",
    "token_logprob",
    "video_attention",
    "agreement",
    "yes_margin",
    "self_check",
    "image_text",
    "plausibility",
    "word_support",
    "length",
    "position",
]
Signals = dict[Signal, float]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Term(_Strict):
    weight: float
    typical: float  # the signal's mean, which stands in where the signal is not available


class Formula(_Strict):
    """Log-odds, as `base` plus each weight times how far its signal is from typical."""

    base: float
    terms: dict[Signal, Term]
    examples: int = 0  # that it was fitted on; none for a formula that only ranks

    def log_odds(self, signals: Mapping[Any, float]) -> float:
        return self.base + sum(self.pushes(signals).values())

    def pushes(self, signals: Mapping[Any, float]) -> dict[str, float]:
        return {
            name: term.weight * (signals[name] - term.typical)
            for name, term in self.terms.items()
            if name in signals
        }

    def chance(self, signals: Mapping[Any, float]) -> float:
        return float(expit(self.log_odds(signals)))

    def __str__(self) -> str:
        terms = (f"{t.weight:+g} * ({name} {-t.typical:+g})" for name, t in self.terms.items())
        return " ".join([f"log-odds = {self.base:g}", *terms])

    def applies_to(self, signals: Mapping[Any, float]) -> bool:
        return self.examples > 0 and all(name in signals for name in self.terms)


class Settings(_Strict):
    """The options that move the signals."""

    num_frames: int
    quantize: str | None
    num_candidates: int
    temperature: float
    selection: str
    early_stop: bool

    def cover(self, others: "Settings", kind: Kind) -> bool:
        if kind == "open":
            return self == others
        # The other kinds' signals involve no sampling.
        return (self.num_frames, self.quantize) == (others.num_frames, others.quantize)


class Profile(_Strict):
    format: Literal[1] = 1
    model: str
    weights: str | None  # a fingerprint, so that a copy matches and a fine-tune does not
    settings: Settings | None
    encoder: str  # for the `image_text` signal
    rule: Rule  # how `selection="auto"` picks a winner
    compared_tokens: int | None = None  # how far candidates run; else to their vanishing points
    longest_answer: int = 0  # in content words, of the open answers that it was fitted on
    formulas: dict[Kind | Literal["word"], Formula]
    # By kind, each time step's mean share of attention on spliced clips, where that was found to
    # tell the place of an answer's evidence.
    usual_attention: dict[Kind, tuple[PositiveFloat, ...]] = {}
    source: str = ""  # the data, and who labelled it

    def formula(self, kind: Kind | Literal["word"]) -> Formula:
        return self.formulas.get(kind) or general().formulas[kind]

    def log_odds(self, kind: Kind, signals: Signals) -> float:
        formula = self.formula(kind)
        # A choice that has only its letter's probability would tie with all the others under a
        # formula that was fitted without that signal.
        if signals.keys() == {"token_logprob"} and not formula.applies_to(signals):
            formula = general().formulas[kind]
        return formula.log_odds(signals)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Profile":
        try:
            return cls.model_validate_json(user_path(path).read_text("utf-8-sig"))
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
        except ValidationError as error:
            problem = min(error.errors(), key=lambda problem: problem["loc"] != ("format",))
            cause = f"{'.'.join(map(str, problem['loc'])) or 'its text'}: {problem['msg']}"
            if problem["loc"] == ("format",):
                cause = f"it has format {problem['input']!r}, and this release reads {FORMAT}"
        raise InputError(f"Cannot read the profile {os.fspath(path)!r}: {cause}.")


def profile_for(weights: str, path: str | None) -> Profile:
    """The given profile, else the shipped one for these weights, else the general one."""
    return completed(Profile.load(path)) if path else _shipped().get(weights, general())


def completed(fitted: Profile) -> Profile:
    """A fitted profile, with whatever it lacks taken from the shipped one for its weights."""
    shipped = _shipped().get(fitted.weights or "")
    if shipped is None or shipped.settings is None or fitted.settings is None:
        return fitted
    kept: dict[str, Any] = {"formulas": dict(fitted.formulas)}
    lacking = shipped.formulas.keys() - fitted.formulas.keys()
    if "open" in lacking:
        # The formula for open answers holds only with its own rule and its own formula for words.
        lacking.add("word")
        kept |= shipped.model_dump(include={"rule", "compared_tokens", "longest_answer"})
    for kind in sorted(lacking):
        formula = shipped.formulas[kind]
        if not shipped.settings.cover(fitted.settings, "open" if kind == "word" else kind):
            formula = formula.model_copy(update={"examples": 0})  # it still ranks answers
        kept["formulas"][kind] = formula
    if not fitted.usual_attention and shipped.settings.num_frames == fitted.settings.num_frames:
        kept["usual_attention"] = shipped.usual_attention
    return fitted.model_copy(update=kept)


def general() -> Profile:
    """For a model that has not been measured. It needs no second model, and only ranks."""
    return _shipped()[None]


@cache
def _shipped() -> dict[str | None, Profile]:
    found = (files(__package__) / "profiles").iterdir()
    profiles = [Profile.model_validate_json(file.read_bytes()) for file in found]
    return {profile.weights: profile for profile in profiles}
