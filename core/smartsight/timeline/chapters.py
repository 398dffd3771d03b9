"""Dividing a video into chapters, where its pictures or its subject change most."""

from itertools import pairwise

import numpy as np

from smartsight.timeline.lines import Lines
from smartsight.timeline.windows import Window

_SECONDS_FOR_ONE = 8  # their number grows with the square root of the length in these units
_MOST = 12
_ALIKE = 0.1  # neighbours this close are one chapter, however few that leaves


def chapters(windows: list[Window], speech: Lines) -> list[tuple[float, float]]:
    """Join the neighbours that lose least by it, as Ward's clustering does, until few are left."""
    bounds_s = [window.start_s for window in windows] + [windows[-1].end_s]
    wanted = np.clip(
        round(1.5 * ((bounds_s[-1] - bounds_s[0]) / _SECONDS_FOR_ONE) ** 0.5), 1, _MOST
    )
    means = [np.append(window.vectors.mean(0), _subject(window, speech)) for window in windows]

    def cost(at: int) -> float:
        before_s, after_s = np.diff(bounds_s[at : at + 3])
        distance = np.square(means[at] - means[at + 1]).sum()
        return (
            0 if distance < _ALIKE else float(distance * before_s * after_s / (before_s + after_s))
        )

    costs = [cost(at) for at in range(len(means) - 1)]
    while costs and (len(means) > wanted or min(costs) == 0):
        at = int(np.argmin(costs))
        means[at : at + 2] = [np.average(means[at : at + 2], 0, np.diff(bounds_s[at : at + 3]))]
        del bounds_s[at + 1], costs[at]
        for near in range(max(at - 1, 0), min(at + 1, len(costs))):
            costs[near] = cost(near)
    return list(pairwise(bounds_s))


def _subject(window: Window, speech: Lines) -> np.ndarray:
    middles_s = speech.spans_s.mean(1)
    inside = speech.meanings[(window.start_s <= middles_s) & (middles_s < window.end_s)]
    subject: np.ndarray = inside.sum(0) / max(len(inside), 1)
    return subject
