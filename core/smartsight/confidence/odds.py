"""The log-odds that a profile's formulas give a trace."""

import math
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from smartsight.confidence import grounds
from smartsight.confidence.blank import ceiling
from smartsight.confidence.profile import WORD_SUPPORT, Formula, Profile
from smartsight.trace import Signals, Statement, Trace

RIGHT_SHARE = 0.5  # of its words have to be supported for an open answer to count as right


def pooled_log_odds(trace: Trace, profile: Profile) -> NDArray[np.float64]:
    """The mean over the call's attempts so far, so that asking again brings the confidence closer
    to the truth, and not more chances to be lucky."""
    attempts = [
        attempt
        for attempt in (*trace.earlier, trace)
        if (attempt.kind, attempt.missing) == (trace.kind, trace.missing)
    ]
    mean: NDArray[np.float64] = np.mean([log_odds_of(a, profile) for a in attempts], axis=0)
    return mean


def log_odds_of(trace: Trace, profile: Profile) -> list[float]:
    """Those of one attempt: for each choice or sentence of a claim, or else for the whole."""
    if trace.kind == "open":
        return [profile.log_odds("open", open_signals(trace, profile.formula("word")))]
    if was_searched(trace):
        checked = [statement.signals for statement in trace.statements] or [trace.signals]
        margins = [signals["self_check"] for signals in checked]
        return [grounds.log_odds_of_window(margin, trace.grounds, profile) for margin in margins]
    if trace.judged_as == "yes_no":
        return [profile.log_odds("yes_no", trace.signals)]
    if _asks_what_is_absent(trace):
        formula = profile.formula("choice")
        return [sum(pushes_of_choice(trace, formula, c).values()) for c in trace.statements]
    return [profile.log_odds(trace.judged_as, each.signals) for each in trace.statements]


def open_signals(trace: Trace, word_formula: Formula) -> Signals:
    """An open answer's signals, with the log-odds that enough of its words are supported."""
    if not (chances := word_chances(trace, word_formula)):
        return trace.signals
    # The words are taken to be independent.
    by_count = reduce(np.convolve, (np.array([1 - chance, chance]) for chance in chances))
    enough = by_count[math.ceil(RIGHT_SHARE * len(chances)) :].sum()
    return trace.signals | {WORD_SUPPORT: float(logit(np.clip(enough, 1e-6, 1 - 1e-6)))}


def word_chances(trace: Trace, formula: Formula) -> list[float]:
    return [min(formula.chance(w.signals), ceiling(trace, w.text)) for w in trace.statements]


def pushes_of_choice(trace: Trace, formula: Formula, choice: Statement) -> Signals:
    """Under a question about what is absent, all that speaks for a thing speaks against it."""
    pushes = formula.pushes(choice.signals)
    if not _asks_what_is_absent(trace):
        return pushes
    # A small model names the thing that it sees, whatever it is asked.
    return {name: -push for name, push in pushes.items() if name != "token_logprob"}


def was_searched(trace: Trace) -> bool:
    return trace.grounds.windows > 0 and trace.kind in ("claim", "yes_no")


def _asks_what_is_absent(trace: Trace) -> bool:
    can_check = all("self_check" in choice.signals for choice in trace.statements)
    return trace.kind == "choice" and trace.sort == "absence" and can_check
