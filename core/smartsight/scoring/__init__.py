"""Section 3 of the paper (arXiv 2512.18671) as pure functions."""

from smartsight.scoring.segments import Motion, measure_motion, segment_starts
from smartsight.scoring.tac import Tac, best_candidate, tac_score
from smartsight.scoring.vanishing import vanishing_point

__all__ = [
    "Motion",
    "Tac",
    "best_candidate",
    "measure_motion",
    "segment_starts",
    "tac_score",
    "vanishing_point",
]
