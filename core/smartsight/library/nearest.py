"""Finding the vectors nearest to a query's: in memory, or in the caller's vector database."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch

from smartsight.library.store import Entry, Store, Stored
from smartsight.retrieval.vectors import Vectors


class Mirror(Protocol):
    """A vector database that holds a copy of the store's segments. `key` names a video."""

    def put(self, key: str, segments: Sequence[Stored]) -> None: ...

    def drop(self, key: str) -> None: ...

    def nearest(self, vector: Vectors, count: int, key: str | None = None) -> list[str]:
        """Segments' ids; of one video's segments if it can, when given a key."""


class InMemory:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._version: tuple[int, int] | None = None

    def nearest(self, vector: Vectors, count: int) -> list[str]:
        with self._lock:
            if (version := self._store.version()) != self._version:
                self._ids, self._vectors = self._store.all_vectors()
                self._version = version
            if not len(self._ids):
                return []
            # NumPy's threads would spin against the encoder's.
            cosines = torch.from_numpy(self._vectors) @ torch.from_numpy(vector)
            best = cosines.topk(min(count, len(cosines))).indices.numpy()
            return [own.decode() for own in self._ids[best]]


class Mirrored:
    """Videos go to the mirror in the order that the store took them, so whatever a kill or a new,
    empty database has left out is at the end."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store, self._mirror, self._lock = store, mirror, threading.Lock()
        self._version: tuple[int, int] | None = None
        self._held: set[str] | None = None

    def nearest(self, vector: Vectors, count: int) -> list[str]:
        self.catch_up()
        return self._mirror.nearest(vector, count) if self._held else []

    def catch_up(self) -> None:
        with self._lock:
            if (version := self._store.version()) == self._version:
                return
            entries = self._store.entries()
            if self._held is None:
                end = bisect_left(entries, True, key=lambda entry: not self._holds(entry))
                self._held = {entry.key for entry in entries[:end]}
            for entry in entries:
                if entry.key not in self._held:
                    self._mirror.put(entry.key, self._store.segments_of(entry.key))
                    self._held.add(entry.key)
            for key in self._store.dropped():
                self._mirror.drop(key)
                self._store.forget_dropped(key)
            self._version = version

    def _holds(self, entry: Entry) -> bool:
        segments = self._store.segments_of(entry.key)[-1:]
        try:
            return any(
                own.id in self._mirror.nearest(np.array(own.vector), 100, entry.key)
                for own in segments
            )
        except Exception:  # each database has its own error for a collection that is not there yet
            return False
