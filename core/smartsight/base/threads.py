"""Locks and threads that a call can stop waiting for, and that still work after a fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Protocol
from weakref import WeakSet

from smartsight.base.control import Control

POLL_S = 0.05


class _Resettable(Protocol):
    def reset(self) -> None: ...


_to_reset: WeakSet[_Resettable] = WeakSet()


def reset_after_fork(lock: _Resettable) -> None:
    """A child process lacks the thread that held the lock."""
    _to_reset.add(lock)


class Lock:
    """A re-entrant lock."""

    def __init__(self) -> None:
        self.reset()
        reset_after_fork(self)

    def reset(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def held(self, control: Control | None = None) -> Iterator[None]:
        """Hold the lock. While it waits, the call can be cancelled or time out."""
        while not self._lock.acquire(timeout=POLL_S):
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
    while not wait([future], POLL_S).done:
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


class _AlsoSetBy(threading.Event):
    def __init__(self, other: threading.Event | None) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or bool(self._other and self._other.is_set())


def side_by_side[In, Out](
    work: Callable[[In, threading.Event], Out],
    items: Sequence[In],
    count: int,
    cancel: threading.Event | None = None,
) -> Generator[Out]:
    """Like `map`, on up to `count` threads. An error, or closing it, cancels the other items."""
    stop = _AlsoSetBy(cancel)
    if min(count, len(items)) <= 1:
        yield from (work(item, stop) for item in items)
        return
    pool = ThreadPoolExecutor(count, "smartsight-call")
    try:
        futures = deque(pool.submit(copy_context().run, work, item, stop) for item in items)
        while futures:
            yield futures.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _after_fork() -> None:
    for lock in _to_reset:
        lock.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
