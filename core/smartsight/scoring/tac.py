"""The Temporal Attention Collapse score (equations 1 and 4) and the choice by it (equation 7)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr


@dataclass(frozen=True)
class Tac:
    """Entropies in nats. Higher means attention spread more evenly over time."""

    score: float  # S = S_f + S_c, equation 4
    frame: float  # S_f, equation 1
    segment: float  # S_c
    normalized: float | None  # S over its maximum, log T + log K; not a probability
    segments: int  # K


def tac_score(attention: NDArray[np.float64], segment_starts: Sequence[int]) -> Tac:
    """Score a_t, the attention that an answer gave to a patch of each time step: [T]."""
    frame = _entropy(attention)
    segment = _entropy(np.add.reduceat(attention, segment_starts))
    maximum = math.log(len(attention)) + math.log(len(segment_starts))
    normalized = min((frame + segment) / maximum, 1.0) if maximum else None
    return Tac(frame + segment, frame, segment, normalized, len(segment_starts))


def best_candidate(scores: Sequence[float], logprobs: Sequence[float]) -> int:
    """Equation 7. Among equal scores, the more probable candidate wins."""
    return max(range(len(scores)), key=lambda n: (scores[n], logprobs[n]))


def _entropy(weights: NDArray[np.float64]) -> float:
    total = weights.sum()
    return abs(float(entr(weights / total).sum())) if total else 0.0
