"""Evidence about an answer."""

import math
from collections.abc import Sequence
from statistics import fmean


def token_probability(logprobs: Sequence[float]) -> float:
    """The geometric mean, so that a long answer is not doubted for its length."""
    return math.exp(fmean(logprobs))
