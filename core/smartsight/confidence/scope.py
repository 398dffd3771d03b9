"""Whether an answer is like those that its profile was measured on, and what follows if not."""

from typing import NamedTuple

from smartsight.confidence.grounds import GUESS
from smartsight.confidence.profile import Profile
from smartsight.trace import OWN_RULES, Grounds, Kind, Settings, Sort, Trace

SEVERAL_SENTENCES = "the claim has several sentences"
_EARLIER_TURNS = "the conversation has earlier turns"
# The share of its distance from a guess that a confidence keeps:
_UNMEASURED = 0.6
_NO_SKILL = 0.05  # just enough to keep answers in their order
_OPEN_GUESS = 0.25  # about how often a written answer is right where the model has no skill

_SORTS: dict[Sort, str] = {
    "general": "questions about what is there were not measured",
    "presence": "questions about what is there were not measured",
    "absence": "it is about what is absent",
    "first": "it is about order",
    "last": "it is about order",
    "second": "it is about order",
    "sequence": "it is about order",
    "count": "it needs a count",
    "direction": "it is about the direction of a movement",
    "reason": "it needs reasoning",
    "follow-up": "its subject is in an earlier turn",
    "foreign": "it is not in English",
    "unknown": "the sort of question could not be told",
}


class Doubt(NamedTuple):
    """Why a confidence is not calibrated, and how much of it is kept."""

    reason: str
    trust: float = _UNMEASURED

    def temper(self, chance: float, guess: float = GUESS) -> float:
        return guess + self.trust * (chance - guess)

    def temper_open(self, chance: float) -> float:
        """A written answer can be wrong in any number of ways, so a doubt never raises it."""
        return min(chance, self.temper(chance, GUESS if self.trust > _NO_SKILL else _OPEN_GUESS))


TRUSTED = Doubt("", 1)


def doubt_about(trace: Trace, profile: Profile) -> Doubt | None:
    """The gravest reason, if there is any."""
    grounds = trace.grounds
    if grounds.by_words or grounds.certainty is not None:  # the video model is not the judge
        return _about_words(trace)
    if not profile.has_measured(trace.judged_as, trace.sort) and not _has_skill(trace):
        return Doubt(_SORTS[trace.sort], _NO_SKILL)
    if doubt := about_the_model(trace.weights, trace.settings, trace.judged_as, profile):
        return doubt
    reasons = (
        (not profile.has_measured(trace.judged_as, trace.sort), _SORTS[trace.sort]),
        (trace.videos > 1, "it is about several videos"),
        (trace.has_earlier_turns, _EARLIER_TURNS),
        (grounds.must_hold_throughout, "it has to hold throughout"),
        (trace.is_constrained, "the request has tools or a schema"),
        (bool(trace.missing), "it denies what the question presumes"),
        (grounds.coverage < 1 and _is_even(grounds), "the video is longer than those measured"),
    )
    if reason := next((text for holds, text in reasons if holds), None):
        return Doubt(reason)
    if trace.is_featureless:
        return Doubt("the video is one colour, or noise", 1)
    if grounds.is_denial and not grounds.windows:
        return Doubt("it is a denial, judged by what it denies")
    if trace.had_text or grounds.model_copy(update={"order": ()}) != Grounds():
        return Doubt(OWN_RULES, 1)
    return None


def about_the_model(
    weights: str, settings: Settings | None, kind: Kind, profile: Profile
) -> Doubt | None:
    if profile.weights != weights:
        return Doubt("no profile was fitted for this model")
    if not profile.formula(kind).examples:
        return Doubt("the profile was not fitted on this kind of answer")
    if profile.formula(kind).is_unlabelled:
        return Doubt("the profile was fitted without labels")
    if not (profile.settings and settings and profile.settings.cover(settings, kind)):
        return Doubt("the profile was fitted with other settings")
    return None


def can_be_checked(sort: Sort) -> bool:
    """Whether a small model's check of such a statement is any better than a guess."""
    return sort in ("general", "presence", "reason", "unknown")


def why_a_guess(sort: Sort) -> str:
    """For a claim that cannot be checked on a window."""
    return "it has to hold throughout" if can_be_checked(sort) else _SORTS[sort]


def _about_words(trace: Trace) -> Doubt:
    if trace.sort == "follow-up":
        return Doubt(_SORTS[trace.sort], _NO_SKILL)
    if trace.sort == "foreign":
        return Doubt(_SORTS[trace.sort])
    return Doubt(_EARLIER_TURNS) if trace.has_earlier_turns else Doubt(OWN_RULES, 1)


def _has_skill(trace: Trace) -> bool:
    if trace.kind == "choice" and trace.sort == "absence":
        return all("self_check" in choice.signals for choice in trace.statements)
    if trace.kind == "open" and trace.sort == "reason":
        return False
    return can_be_checked(trace.sort) or bool(trace.grounds.order)


def _is_even(grounds: Grounds) -> bool:
    return not (grounds.is_selected or grounds.order or grounds.is_unheard)
