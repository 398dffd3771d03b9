"""Finding the vectors nearest to a query's: in memory, or in the caller's vector database."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np
import torch

from smartsight.library.store import Store, Stored
from smartsight.models.auxiliary import IndexModels
from smartsight.timeline.lines import relevance_of_meaning
from smartsight.timeline.vectors import Vectors

# A question about words may be met by a line in other words. A description of a scene should not
# be met by a caption that happens to be on screen.
_TOLD_SHIFT = 0.1
_TOLD_RAMP = 0.35, 0.6  # between these chances, meaning goes from not counting to counting in full
_BLOCK = 8192  # lines that are widened from half precision at a time


class Mirror(Protocol):
    """A vector database that holds a copy of the store's segments. `key` names a video."""

    def put(self, key: str, segments: Sequence[Stored]) -> None: ...

    def drop(self, key: str) -> None: ...

    def nearest(self, vector: Vectors, count: int, key: str | None = None) -> list[str]:
        """Return the nearest segments' ids. Given a key, search only that video if possible."""


class InMemory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._version: tuple[int, int] | None = None

    def nearest(self, vector: Vectors, count: int) -> list[str]:
        with self._lock:
            if (version := self._store.version()) != self._version:
                self._ids, self._vectors = self._store.all_vectors()
                self._version = version
            if not len(self._ids):
                return []
            # Use torch, because NumPy's threads would compete with the encoder's for the cores.
            cosines = torch.from_numpy(self._vectors) @ torch.from_numpy(vector)
            best = cosines.topk(min(count, len(cosines))).indices.numpy()
            return [segment_id.decode() for segment_id in self._ids[best]]


class Mirrored:
    """Videos go to the mirror in the store's order, so any that it lacks are the last ones."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store = store
        self._mirror = mirror
        self._lock = threading.Lock()
        if store.fact("mirrored") == "no":
            store.set_facts(mirrored="yes")  # from now on, it has to remember what it drops
        self._number: int | None = None  # of the last video that the mirror has

    def nearest(self, vector: Vectors, count: int) -> list[str]:
        self.catch_up()
        return self._mirror.nearest(vector, count) if self._number else []

    def catch_up(self) -> None:
        with self._lock:
            waiting = self._store.keys_after(self._number or 0)
            # Not every database replaces a segment that it is given twice.
            may_hold_some = self._number is None
            if may_hold_some:
                end = bisect_left(waiting, True, key=lambda video: not self._holds(video[1]))
                self._number = waiting[end - 1][0] if end else 0
                waiting = waiting[end:]
            for number, key in waiting:
                if may_hold_some:
                    self._drop(key)
                self._mirror.put(key, self._store.segments_of(key))
                self._number = number
            for key in self._store.dropped():
                if self._drop(key):
                    self._store.forget_dropped(key)

    # Each database has errors of its own, such as for a collection that is not there yet. `put`
    # and `nearest` report any that matters, and a segment that stays behind is never returned.

    def _drop(self, key: str) -> bool:
        with suppress(Exception):
            self._mirror.drop(key)
            return True
        return False

    def _holds(self, key: str) -> bool:
        with suppress(Exception):
            last = self._store.segments_of(key)[-1]
            return last.id in self._mirror.nearest(np.array(last.vector), 100, key)
        return False


class Meanings:
    """The lines of speech and screen text, by their meaning. They are always held in memory."""

    def __init__(self, store: Store, models: IndexModels, text_model: str) -> None:
        self._store = store
        self._models = models
        self._text_model = text_model
        self._lock = threading.Lock()
        self._version: tuple[int, int] | None = None

    def relevances(self, query: str, count: int) -> dict[str, float]:
        """By their ids, the segments with the `count` closest lines, best first."""
        with self._lock:
            if (version := self._store.version()) != self._version:
                self._ids, self._vectors = self._store.all_meanings(self._text_model)
                self._version = version
            ids, vectors = self._ids, torch.from_numpy(self._vectors)
        if not len(ids):  # then the sentence encoder is not even loaded
            return {}
        meaning = torch.from_numpy(self._models.sentence_encoder().meanings([query])[0])
        cosines = torch.cat([block.float() @ meaning for block in vectors.split(_BLOCK)])
        told = self._models.intent(query).told
        cosines += _TOLD_SHIFT * (2 * told - 1)
        weight = float(np.interp(told, _TOLD_RAMP, (0, 1)))
        values, places = cosines.topk(min(count, len(cosines)))
        found: dict[str, float] = {}
        for id_, relevance in zip(
            ids[places.numpy()], relevance_of_meaning(values.numpy()), strict=True
        ):
            found.setdefault(id_.decode(), weight * float(relevance))
        return found
