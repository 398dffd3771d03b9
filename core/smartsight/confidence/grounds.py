"""How a confidence follows from where its evidence came from: a search, a part, or the lines.

The constants' origins are in docs/long-videos.md.
"""

import math

import numpy as np
from numpy.typing import NDArray

from smartsight.confidence.profile import Profile
from smartsight.trace import Grounds, Signals

# What is not known either way. It is under one half, so that it never counts as likely.
GUESS = 0.45
_PER_WINDOW = 0.1  # log-odds taken off, times the logarithm of the number of windows
_MATCH_WEIGHT = 0.55
_EVEN_MATCH = -2.0
MOST_BY_WORDS = 0.95  # speech can be misheard
_LEAST_BY_WORDS = 0.03
_UNHEARD = 0.2


def search_pushes(grounds: Grounds) -> Signals:
    """What a search adds to the log-odds of its best window.

    The best of many windows is high by chance more often than one is. Where scenes differ, a
    window has to look the part to SigLIP too. Within one scene SigLIP tells nothing, for it sees
    places and not acts.
    """
    return {
        "windows": -_PER_WINDOW * math.log(max(grounds.windows, 1)),
        "scene_match": _MATCH_WEIGHT * (1 - 1 / grounds.scenes) * (grounds.match - _EVEN_MATCH),
    }


def log_odds_of_window(margin: float, grounds: Grounds, profile: Profile) -> float:
    """That a statement holds in a window, from the model's lead of yes over no there."""
    return profile.log_odds("claim", {"self_check": margin}) + sum(search_pushes(grounds).values())


def chance_that_it_holds(seen: float, grounds: Grounds, index: int = 0) -> float:
    """For a claim's sentence or a yes, whose chance by the frames alone is `seen`."""
    if grounds.is_unplaced:  # nothing is known either way of a place that was not found
        return GUESS
    if grounds.by_words:
        return chance_by_words(grounds, index)
    # Seeing a thing once proves it. Not seeing it says nothing of what was not examined.
    if seen < GUESS or grounds.must_hold_throughout:
        seen += (1 - grounds.coverage) * (GUESS - seen)
    chance = 1 - seen if grounds.is_denial else seen
    if grounds.is_denial and grounds.coverage < 1:  # a part that is clear is not an all-clear
        chance = min(chance, GUESS + grounds.coverage * (chance - GUESS))
    return min(chance, ceiling(grounds))


def chance_of_yes(seen: float, grounds: Grounds) -> float:
    """To a question that may be about words, a no is sure only if a line rules the thing out."""
    conflict = grounds.conflict[0] if grounds.by_words else 0
    least = GUESS * min(2 * grounds.told, 1) * (1 - conflict)
    return max(chance_that_it_holds(seen, grounds), least)


def choices_by_words(chances: NDArray[np.float64], grounds: Grounds) -> NDArray[np.float64]:
    """The lines weigh the model's chances. Without a line's support, a choice is only a guess."""
    supported = np.array([chance_by_words(grounds, index) for index in range(len(chances))])
    weighed = chances * supported / (chances @ supported)
    guesses = weighed / weighed.max() / len(chances)
    capped: NDArray[np.float64] = np.minimum(weighed, np.maximum(supported, guesses))
    return capped


def chance_by_words(grounds: Grounds, index: int) -> float:
    """If no line speaks of it, a statement may yet be about the picture, which was not judged."""
    support, conflict = grounds.support[index], grounds.conflict[index]
    unspoken = min(2 * (1 - grounds.told), GUESS) * (1 - conflict)
    return max(MOST_BY_WORDS * support * (1 - conflict / 2), unspoken, _LEAST_BY_WORDS)


def ceiling(grounds: Grounds) -> float:
    """The most that any answer on these grounds can be believed."""
    if grounds.is_unheard:
        return _UNHEARD
    if grounds.is_unplaced:
        return GUESS
    # The frames cannot vouch for what is probably a matter of words.
    return GUESS if grounds.told >= 0.5 and not grounds.by_words else 1.0
