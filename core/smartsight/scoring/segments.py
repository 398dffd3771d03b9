"""Segments from the motion-aware cost matrix (equations 2 and 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# The paper gives no gamma. Ours is this share of a video's `spread`; see docs/method.md.
SPREAD_SHARE = 2 / 3


@dataclass(frozen=True)
class Motion:
    """How much a video changes, in its model's embedding space."""

    distances: NDArray[np.float64]  # [T - 1]: d_t over the number of patches
    spread: float  # mean cosine distance between two patches of one time step


def measure_motion(patches: NDArray[np.float32], grid: tuple[int, int]) -> Motion:
    """`patches` is [T, M, D], each time step's embeddings in row-major order of `grid`."""
    unit = patches / np.maximum(np.linalg.norm(patches, axis=-1, keepdims=True), 1e-12)
    centres = (np.indices(grid).reshape(2, -1).T + 0.5) / grid  # u: [M, 2] in the unit square
    displacement = cdist(centres, centres)
    costs = (1 - before @ after.T + displacement for before, after in pairwise(unit))  # equation 2
    distances = [float(cost[linear_sum_assignment(cost)].mean()) for cost in costs]  # equation 3
    # The mean cosine over all pairs of unit vectors is the squared length of their mean.
    spread = 1 - np.square(unit.mean(axis=1)).sum(axis=-1).mean()
    return Motion(np.array(distances), float(spread))


def segment_starts(videos: Sequence[Motion], threshold: float | None = None) -> list[int]:
    """The time steps with d_t > gamma, and the first of each video, counted across all videos."""
    starts = []
    offset = 0
    for video in videos:
        gamma = SPREAD_SHARE * video.spread if threshold is None else threshold
        # Rounding leaves identical frames a distance of about 1e-7, not zero.
        cuts = np.flatnonzero(video.distances > max(gamma, 1e-5)) + 1
        starts += [offset, *(offset + cuts).tolist()]
        offset += len(video.distances) + 1
    return starts
