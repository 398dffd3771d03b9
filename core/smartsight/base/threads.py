"""Locks and threads that a call can stop waiting for, and that still work after a fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from weakref import WeakSet

from smartsight.base.control import Control

_POLL_S = 0.05
_locks: WeakSet[Lock] = WeakSet()


class Lock:
    """A re-entrant lock. A fork resets it, because the child lacks the thread that held it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    @contextmanager
    def held(self, control: Control | None = None) -> Iterator[None]:
        """Hold the lock. While it waits, the call can be cancelled or time out."""
        while not self._lock.acquire(timeout=_POLL_S):
            if control:
                control.raise_if_stopped()
        try:
            yield
        finally:
            self._lock.release()


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """Run `work` in a daemon thread, which does not keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="smartsight-background", daemon=True).start()
    return future


def result_of[T](future: Future[T], control: Control) -> T:
    while not wait([future], _POLL_S).done:
        control.raise_if_stopped()
    return future.result()


def ahead[T](items: Iterator[T], count: int) -> Generator[T]:
    """Read up to `count` items in a thread while the caller works. No item may be None."""
    reader = ThreadPoolExecutor(1, "smartsight-ahead")
    try:
        waiting = deque(reader.submit(lambda: next(items, None)) for _ in range(count))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(lambda: next(items, None)))
            yield item
    finally:
        reader.shutdown(wait=False, cancel_futures=True)


def _after_fork() -> None:
    for lock in _locks:
        lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
