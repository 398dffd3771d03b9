"""Fitting a `Formula`, with as few signals as the examples justify."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from smartsight.confidence.profile import WORD_SUPPORT, Formula, Term
from smartsight.confidence.signals import SIGNALS
from smartsight.trace import Signals

Array = NDArray[np.float64]
_RIDGE = 1.0  # a normal prior on each standardised weight


class Example(NamedTuple):
    """Exactly one of `options` holds. A lone option competes with its own denial, index 1."""

    options: Sequence[Signals]
    truth: int


def binary(signals: Signals, holds: bool) -> Example:
    return Example([signals], 0 if holds else 1)


def fit_formula(examples: Sequence[Example]) -> Formula:
    """Logistic regression. Signals join one at a time for as long as that improves the Bayesian
    information criterion."""
    measured = {name for example in examples for option in example.options for name in option}
    names = sorted(measured & {*SIGNALS, WORD_SUPPORT})  # a profile can use no other
    width = max(2, *(len(example.options) for example in examples))
    values = np.full((len(examples), width, len(names)), np.nan)
    offered = np.zeros((len(examples), width))
    for row, (options, _) in enumerate(examples):
        values[row, : len(options)] = [
            [signals.get(name, np.nan) for name in names] for signals in options
        ]
        offered[row, max(len(options), 2) :] = -np.inf
    typical, spread = np.nanmean(values, (0, 1)), np.nanstd(values, (0, 1))
    spread[spread < 1e-9] = np.inf
    has_base = np.zeros((len(examples), width, 1))
    has_base[[len(example.options) == 1 for example in examples], 0] = 1
    table = np.concatenate([has_base, np.nan_to_num((values - typical) / spread)], axis=2)
    truths = np.array([example.truth for example in examples])

    def fitted(chosen: list[int]) -> tuple[float, Array, list[int]]:
        columns = table[..., [0, *(column + 1 for column in chosen)]]
        return *_solve(columns, offered, truths, [names[column] for column in chosen]), chosen

    loss, weights, chosen = fitted([])
    while others := [column for column in range(len(names)) if column not in chosen]:
        best = min((fitted([*chosen, column]) for column in others), key=lambda trial: trial[0])
        if 2 * (loss - best[0]) < np.log(len(examples)):
            break
        loss, weights, chosen = best
    terms = {
        names[c]: Term(weight=_rounded(weight / spread[c]), typical=_rounded(typical[c]))
        for c, weight in zip(chosen, weights[1:], strict=True)
    }
    return Formula(base=_rounded(weights[0]), terms=terms, examples=len(examples))


def _solve(
    table: Array, offered: Array, truths: NDArray[np.int_], names: Sequence[str]
) -> tuple[float, Array]:
    rows = np.arange(len(truths))

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logprobs = log_softmax(table @ weights + offered, axis=1)
        expected = np.einsum("no,nos->s", np.exp(logprobs), table)
        loss = -logprobs[rows, truths].sum() + _RIDGE * weights @ weights / 2
        return float(loss), expected - table[rows, truths].sum(0) + _RIDGE * weights

    # Most signals speak for an answer, so a negative weight on one would be fitted noise.
    either_sign = {name for name, signal in SIGNALS.items() if signal.either_sign}
    bounds = [(None, None), *((None if name in either_sign else 0, None) for name in names)]
    result = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return float(result.fun), result.x


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
