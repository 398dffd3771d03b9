"""How good answers are, how well a confidence tells, and how sure those figures are."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import beta, rankdata

Array = NDArray[np.float64]
BINS = 4
_RESAMPLES = 1000


class Estimate(NamedTuple):
    """A figure with its 95% interval and standard error."""

    value: float
    low: float
    high: float
    error: float


def auroc(scores: Array, truths: Array) -> float:
    """The chance that a true case outscores a false one; NaN without both."""
    positives = truths.sum()
    negatives = (1 - truths).sum()
    if not positives or not negatives:
        return np.nan
    ranks = rankdata(scores) @ truths
    return float((ranks - positives * (positives + 1) / 2) / (positives * negatives))


def reliability(confidences: Array, truths: Array) -> Array:
    """For bins of equal count: the mean confidence, the share that is true, and the count."""
    bins = np.array_split(np.argsort(confidences, kind="stable"), min(BINS, len(truths)))
    return np.array([(confidences[b].mean(), truths[b].mean(), len(b)) for b in bins])


def calibration_error(confidences: Array, truths: Array) -> float:
    stated, found, counts = reliability(confidences, truths).T
    return float(np.average(abs(stated - found), weights=counts))


def coverage_curve(confidences: Array, truths: Array) -> tuple[Array, Array, Array]:
    """Return the thresholds, highest first, and for each the counts accepted and right."""
    order = np.argsort(-confidences, kind="stable")
    last_of_tie = np.flatnonzero(np.diff(confidences[order], append=-np.inf))
    accepted = (last_of_tie + 1).astype(np.float64)
    return confidences[order][last_of_tie], accepted, truths[order].cumsum()[last_of_tie]


def accuracy_at(coverage: float) -> Callable[[Array, Array], float]:
    def accuracy(confidences: Array, truths: Array) -> float:
        _, accepted, right = coverage_curve(confidences, truths)
        return float((right / accepted)[np.searchsorted(accepted, coverage * len(truths))])

    return accuracy


def threshold_for(confidences: Array, truths: Array, error: float) -> tuple[float, float] | None:
    """The lowest threshold whose error rate is at most `error` with 80% certainty, and the share
    that it accepts. The bare rate would be met by luck somewhere along the curve."""
    thresholds, accepted, right = coverage_curve(confidences, truths)
    bounds = beta.ppf(0.8, accepted - right + 1, np.maximum(right, 1e-9))
    meeting = np.flatnonzero(bounds <= error)
    if not meeting.size:
        return None
    return float(thresholds[meeting[-1]]), float(accepted[meeting[-1]] / len(truths))


def estimate(
    statistic: Callable[..., Any], clips: Sequence[str], *columns: ArrayLike
) -> Estimate | None:
    """Resamples whole clips, because the answers about one clip stand or fall together."""
    arrays = [np.asarray(column, np.float64) for column in columns]
    value = float(statistic(*arrays)) if len(clips) else np.nan
    if np.isnan(value):
        return None
    _, labels = np.unique(clips, return_inverse=True)
    rng = np.random.default_rng(0)
    count = labels.max() + 1
    rows = np.arange(len(labels))
    values = []
    for _ in range(_RESAMPLES):
        picked = rows.repeat(np.bincount(rng.integers(count, size=count), minlength=count)[labels])
        values.append(statistic(*(array[picked] for array in arrays)))
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return Estimate(value, float(low), float(high), float(np.nanstd(values)))
