"""Blocking, cancellable work as coroutines."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Executor
from typing import TypeVar

T = TypeVar("T")


async def call(worker: Executor, work: Callable[[threading.Event], T]) -> T:
    """Cancelling the task sets the event that `work` is given."""
    cancel = threading.Event()
    try:
        return await asyncio.wrap_future(worker.submit(work, cancel))
    finally:
        cancel.set()


async def iterate(
    worker: Executor, start: Callable[[threading.Event], Generator[T, None, None]]
) -> AsyncGenerator[T, None]:
    cancel = threading.Event()
    items = start(cancel)
    stepping = threading.Lock()  # a generator cannot be closed while it runs

    def following() -> T | None:
        with stepping:
            return next(items, None)

    def close() -> None:
        with stepping:
            items.close()

    try:
        while (item := await asyncio.wrap_future(worker.submit(following))) is not None:
            yield item
    finally:
        cancel.set()
        worker.submit(close)
