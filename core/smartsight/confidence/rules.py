"""The rules by which `selection="auto"` picks a winner. A profile names one."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

Rule = Literal["greedy", "tac", "agreement", "support"]

RULE_SIGNALS: dict[Rule, tuple[str, ...]] = {
    "greedy": (),
    "tac": ("tac",),
    "agreement": ("agreement",),
    "support": ("agreement", "image_text"),
}
# A word, a letter or a short phrase. Such answers differ in an attention row or two, so choosing
# among them by TAC would be a random draw.
SHORT_ANSWER_TOKENS = 10
# Rules that read the candidates' text compare this much of it: a sentence or two.
COMPARED_TOKENS = 40


def by_rule(rule: Rule, short: Sequence[bool], signals: Mapping[str, Sequence[float]]) -> int:
    """The winner's index. The first candidate is the greedy one, and wins ties."""
    if short[0]:
        return 0
    scores = np.zeros(len(short))
    for name in RULE_SIGNALS[rule]:
        values = np.asarray(signals[name], np.float64)
        scores += (values - values.mean()) / (values.std() or 1)  # so that no weight has to be fit
    return int(np.where(short, -np.inf, scores).argmax())


def is_short(token_count: int, finished: bool) -> bool:
    return finished and token_count <= SHORT_ANSWER_TOKENS
