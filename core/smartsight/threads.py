"""Locks and threads that a call can stop waiting for, and that still work after a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar
from weakref import WeakSet

from smartsight.control import Control

T = TypeVar("T")

_POLL_S = 0.05
_locks: "WeakSet[Lock]" = WeakSet()


class Lock:
    """A lock that its holder may take again. In a forked child it starts free, for the thread that
    held it is not there to let go."""

    _holder: int | None
    any_made = False  # each model has one, so this tells that PyTorch has been used

    def __init__(self) -> None:
        Lock.any_made = True
        self._reset()
        _locks.add(self)

    @contextmanager
    def held(self, control: Control | None = None) -> Iterator[None]:
        """A call that is waiting its turn can be cancelled, or time out."""
        if self._is_mine():
            yield
            return
        self._acquire(control or Control())
        try:
            yield
        finally:
            if self._is_mine():  # not if it was stopped while it stood aside
                self._release()

    @contextmanager
    def set_aside(self, control: Control) -> Iterator[None]:
        """Let others have the lock while its holder waits for something else."""
        self._release()
        yield
        self._acquire(control)

    def _is_mine(self) -> bool:
        return self._holder == threading.get_ident()

    def _acquire(self, control: Control) -> None:
        while not self._lock.acquire(timeout=_POLL_S):
            control.raise_if_stopped()
        self._holder = threading.get_ident()

    def _release(self) -> None:
        self._holder = None
        self._lock.release()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._holder = None


def in_background(work: Callable[[], T]) -> Future[T]:
    """In a thread that does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="smartsight-background", daemon=True).start()
    return future


def result_of(future: Future[T], control: Control) -> T:
    while not wait([future], _POLL_S).done:
        control.raise_if_stopped()
    return future.result()


@cache
def call_pool() -> ThreadPoolExecutor:
    """Async calls run here, since waiting for the model would use up the event loop's own threads.
    There are several, so that a slow file or download does not hold up the other calls."""
    return ThreadPoolExecutor(32, "smartsight")


def _after_fork() -> None:
    call_pool.cache_clear()
    if Lock.any_made and (torch := sys.modules.get("torch")):
        # OpenMP would wait for ever for threads that exist only in the parent.
        torch.set_num_threads(1)
    for lock in _locks:
        lock._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
