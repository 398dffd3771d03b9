"""A least-recently-used store, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, Protocol, Self
from weakref import WeakValueDictionary

from smartsight.base.threads import Lock


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class ByteCache:
    """Thread-safe. Values are never changed once stored, so eviction cannot harm a reader."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, Sized] = OrderedDict()
        self._lock = threading.RLock()
        self._key_locks: WeakValueDictionary[Hashable, Lock] = WeakValueDictionary()

    def lock_for(self, key: Hashable) -> Lock:
        """Calls that hold it while they look for a value and build it, build it only once."""
        with self._lock:
            return self._key_locks.setdefault(key, Lock())

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: Hashable, value: Sized) -> None:
        with self._lock:
            self._remove(key)
            if value.nbytes <= self.limit_bytes:
                self._entries[key] = value
                self.nbytes += value.nbytes
            while self.nbytes > self.limit_bytes:
                self._remove(next(iter(self._entries)))

    def values(self) -> list[Any]:
        with self._lock:
            return list(self._entries.values())

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.nbytes = 0

    def _remove(self, key: Hashable) -> None:
        if (value := self._entries.pop(key, None)) is not None:
            self.nbytes -= value.nbytes


class CallCache:
    """One call's view of the shared cache. What the call has used stays at hand until it ends."""

    def __init__(self, shared: ByteCache) -> None:
        self.shared = shared
        self._current: dict[Hashable, Any] = {}
        self._of_others: list[dict[Hashable, Any]] = []

    @classmethod
    def related(cls, shared: ByteCache, count: int, earlier: Sequence[Self]) -> list[Self]:
        """Views that see what each other and the earlier ones hold, so that questions submitted
        together share a video even if it is too large for the shared cache."""
        caches = [cls(shared) for _ in range(count)]
        for cache in caches:
            cache._of_others = [other._current for other in (*caches, *earlier)]
        return caches

    def get(self, key: Hashable) -> Any:
        held = (store.get(key) for store in (self._current, *self._of_others))
        for value in (self.shared.get(key), *held):
            if value is not None:
                self._current[key] = value
                return value
        return None

    def put(self, key: Hashable, value: Sized) -> None:
        self._current[key] = value
        self.shared.put(key, value)

    def hold(self, key: Hashable, value: object) -> None:
        """Keep a value for this call alone."""
        self._current[key] = value

    def release(self) -> None:
        self._current = {}
        self._of_others = []
