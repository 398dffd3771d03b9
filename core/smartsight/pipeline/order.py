"""Which of several things comes first or last, read off SigLIP's matches over time.

The video model sees the frames in order, and yet does no better than a guess at this.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from smartsight.pipeline.question import Question
from smartsight.timeline.timeline import Timeline

_NEARLY_AS_GOOD = 2.0  # log-odds under a thing's best match, at which it is as likely there as not


def by_the_timeline(question: Question, timelines: Sequence[Timeline]) -> tuple[float, ...]:
    """Each choice's chance, or nothing if the question is of another sort."""
    if question.sort not in ("first", "last") or not question.are_choices_things:
        return ()
    timeline, *others = timelines
    is_told = question.told >= 0.5 and timeline.may_have_speech()
    if others or is_told or timeline.video.is_sampled:
        return ()
    windows = timeline.windows()
    matches = np.array([timeline.matches(windows, choice) for choice in question.choices])
    return tuple(chances_of_first(matches[:, :: 1 if question.sort == "first" else -1]).tolist())


def chances_of_first(matches: NDArray[np.float64]) -> NDArray[np.float64]:
    """From log-odds [things, windows]. Things that first show in one window share their chance."""
    is_there = expit(2 * (matches - matches.max(1, keepdims=True) + _NEARLY_AS_GOOD))
    arrives = is_there.copy()
    arrives[:, 1:] *= np.cumprod(1 - is_there[:, :-1], axis=1)
    arrives /= arrives.sum(1, keepdims=True)
    is_later = 1 - arrives.cumsum(1) + arrives / 2
    others = [np.delete(is_later, thing, 0).prod(0) for thing in range(len(matches))]
    first = (arrives * others).sum(1)
    chances: NDArray[np.float64] = first / first.sum()
    return chances
