"""Blocking, cancellable work as coroutines."""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_THREADS = 16  # several, so that a slow file or download does not hold up the other calls


class Workers:
    """Threads for async calls, so that waiting for a model does not fill the event loop's pool.

    They start on demand, and end when this object is dropped.
    """

    def __init__(self) -> None:
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process: threads do not survive a fork

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()

    async def call[T](self, work: Callable[[threading.Event], T]) -> T:
        """Cancelling the task sets the event that `work` is given."""
        cancel = threading.Event()
        try:
            return await asyncio.wrap_future(self._pool.submit(work, cancel))
        finally:
            cancel.set()

    async def iterate[T](
        self, start: Callable[[threading.Event], Generator[T]]
    ) -> AsyncGenerator[T]:
        cancel = threading.Event()
        items = start(cancel)
        stepping = threading.Lock()  # a generator cannot be closed while it runs
        context = contextvars.copy_context()  # frameworks keep their traces there

        def following() -> T | None:
            with stepping:
                return context.run(next, items, None)

        def close() -> None:
            with stepping:
                context.run(items.close)

        try:
            while (item := await asyncio.wrap_future(self._pool.submit(following))) is not None:
                yield item
        finally:
            cancel.set()
            self._pool.submit(close)

    @property
    def _pool(self) -> ThreadPoolExecutor:
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = ThreadPoolExecutor(_THREADS, "smartsight")
        return self._pools[os.getpid()]
