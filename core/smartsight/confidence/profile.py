"""A calibration profile: for one model, how signals become a probability."""

import os
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, field_validator
from scipy.special import expit

from smartsight.base.files import replacing, user_path
from smartsight.confidence.rules import Rule
from smartsight.confidence.signals import SIGNALS
from smartsight.errors import InputError
from smartsight.trace import Kind, Settings, Signals, Sort

FORMAT = 1
WORD_SUPPORT = "word_support"  # a term that `assess` derives from the words' own probabilities


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Term(_Strict):
    weight: float
    typical: float  # the signal's mean, which stands in where the signal is not available


class Formula(_Strict):
    """Log-odds, as `base` plus each weight times how far its signal is from typical."""

    base: float
    terms: dict[str, Term]
    examples: int = 0  # that it was fitted on; none for a formula that only ranks
    is_unlabelled: bool = False  # the truth of those examples was constructed

    @field_validator("terms")
    @classmethod
    def _require_known_signals(cls, terms: dict[str, Term]) -> dict[str, Term]:
        if unknown := sorted(terms.keys() - {*SIGNALS, WORD_SUPPORT}):
            raise ValueError(f"no signal named {unknown[0]!r} is registered")
        return terms

    def log_odds(self, signals: Signals) -> float:
        return self.base + sum(self.pushes(signals).values())

    def pushes(self, signals: Signals) -> dict[str, float]:
        return {
            name: term.weight * (signals[name] - term.typical)
            for name, term in self.terms.items()
            if name in signals
        }

    def chance(self, signals: Signals) -> float:
        return float(expit(self.log_odds(signals)))

    def __str__(self) -> str:
        terms = (f"{t.weight:+g} * ({name} {-t.typical:+g})" for name, t in self.terms.items())
        return " ".join([f"log-odds = {self.base:g}", *terms])

    def applies_to(self, signals: Signals) -> bool:
        return self.examples > 0 and all(name in signals for name in self.terms)


class Profile(_Strict):
    """For one model, how signals become a probability. `docs/evaluation.md` has the format.

    Example:
        >>> assess(answer.trace, Profile.load("profile.json")).confidence
    """

    format: Literal[1] = 1
    model: str
    weights: str | None  # a fingerprint, so that a copy matches and a fine-tune does not
    settings: Settings | None
    encoder: str  # for the `image_text` signal
    rule: Rule  # how `selection="auto"` picks a winner
    compared_tokens: int | None = None  # how far candidates run; else to their vanishing points
    longest_answer: int = 0  # in content words, of the open answers that it was fitted on
    formulas: dict[Kind | Literal["word"], Formula]
    # By kind, the sorts of question for which its confidence proved true. A kind that is not
    # listed has only "presence".
    sorts: dict[Kind, tuple[Sort, ...]] = {}
    # By kind, each time step's mean share of attention on spliced clips, where that was found to
    # tell the place of an answer's evidence.
    usual_attention: dict[Kind, tuple[PositiveFloat, ...]] = {}
    source: str = ""  # the data, and who labelled it

    def formula(self, kind: Kind | Literal["word"]) -> Formula:
        return self.formulas.get(kind) or general().formulas[kind]

    def has_measured(self, kind: Kind, sort: Sort) -> bool:
        return family_of(sort) in self.sorts.get(kind, ("presence",))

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
    def load(cls, path: str | os.PathLike[str]) -> Profile:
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


def family_of(sort: Sort) -> Sort:
    """Sorts that are judged alike are measured together."""
    families: dict[Sort, Sort] = {"general": "presence", "last": "first"}
    return families.get(sort, sort)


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
    kept["sorts"] = {k: v for k, v in shipped.sorts.items() if k in lacking} | fitted.sorts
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
