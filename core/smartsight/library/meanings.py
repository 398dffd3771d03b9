"""How well lines of speech and screen text answer a query, by their meaning."""

import numpy as np
import torch
from numpy.typing import NDArray

from smartsight.library.nearest import InMemoryCopy
from smartsight.library.store import Store
from smartsight.models.auxiliary import IndexModels
from smartsight.timeline.lines import relevance_of_meaning

# A question about words may be met by a line in other words. A description of a scene should not
# be met by a caption that happens to be on screen.
_TOLD_SHIFT = 0.1
_TOLD_RAMP = 0.35, 0.6  # between these chances, meaning goes from not counting to counting in full
_BLOCK = 8192  # lines that are widened from half precision at a time


class Meanings:
    """A store's lines. They are always held in memory."""

    def __init__(self, store: Store, models: IndexModels, text_model: str) -> None:
        self._models = models
        self._lines = InMemoryCopy(store, lambda: store.all_meanings(text_model))

    def relevances(self, query: str, count: int) -> dict[str, float]:
        """By their ids, the segments with the `count` closest lines, best first."""
        ids, vectors = self._lines.current()
        if not len(ids):  # then the sentence encoder is not even loaded
            return {}
        relevances = relevances_of_lines(query, vectors, self._models)
        found: dict[str, float] = {}
        for at in torch.from_numpy(relevances).topk(min(count, len(ids))).indices.tolist():
            found.setdefault(ids[at].decode(), float(relevances[at]))
        return found


def relevances_of_lines(
    query: str, lines: NDArray[np.floating], models: IndexModels
) -> NDArray[np.float64]:
    """From 0 to 1, for each of the lines' vectors [N, D]."""
    meaning = torch.from_numpy(models.sentence_encoder().meanings([query])[0])
    blocks = torch.from_numpy(lines).split(_BLOCK)
    cosines = torch.cat([block.float() @ meaning for block in blocks]).numpy()
    told = models.intent(query).told
    weight = float(np.interp(told, _TOLD_RAMP, (0, 1)))
    return weight * relevance_of_meaning(cosines + _TOLD_SHIFT * (2 * told - 1))
