"""Finding the vectors nearest to a query's: in memory, or in the caller's vector database."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np
import torch

from smartsight.library.store import Store, Stored
from smartsight.timeline.vectors import Vectors


class Mirror(Protocol):
    """A vector database that holds a copy of the store's segments. `key` names a video."""

    def put(self, key: str, segments: Sequence[Stored]) -> None: ...

    def drop(self, key: str) -> None: ...

    def nearest(self, vector: Vectors, count: int, key: str | None = None) -> list[str]:
        """Return the nearest segments' ids. Given a key, search only that video if possible."""


class InMemoryCopy[T]:
    """Something that is read from a store, and read again once the store has changed."""

    def __init__(self, store: Store, read: Callable[[], T]) -> None:
        self._store = store
        self._read = read
        self._lock = threading.Lock()
        self._version: tuple[int, int] | None = None

    def current(self) -> T:
        with self._lock:
            if (version := self._store.version()) != self._version:
                self._value = self._read()
                self._version = version
            return self._value


class InMemory:
    def __init__(self, store: Store) -> None:
        self._segments = InMemoryCopy(store, store.all_vectors)

    def nearest(self, vector: Vectors, count: int) -> list[str]:
        ids, vectors = self._segments.current()
        if not len(ids):
            return []
        # Use torch, because NumPy's threads would compete with the encoder's for the cores.
        cosines = torch.from_numpy(vectors) @ torch.from_numpy(vector)
        best = cosines.topk(min(count, len(cosines))).indices.numpy()
        return [segment_id.decode() for segment_id in ids[best]]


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
