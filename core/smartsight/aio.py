"""Blocking, cancellable work as coroutines."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TypeVar

from smartsight.threads import call_pool

T = TypeVar("T")


async def call(work: Callable[[threading.Event], T]) -> T:
    """Cancelling the task sets the event that `work` is given."""
    cancel = threading.Event()
    try:
        return await asyncio.wrap_future(call_pool().submit(work, cancel))
    finally:
        cancel.set()


async def iterate(
    start: Callable[[threading.Event], Generator[T, None, None]],
) -> AsyncGenerator[T, None]:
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
        while (item := await asyncio.wrap_future(call_pool().submit(following))) is not None:
            yield item
    finally:
        cancel.set()
        call_pool().submit(close)
