"""Running a call in a thread, and following it from the event loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import anyio

from smartsight import Progress, Reasoning

HEARTBEAT_S = 0.25


@dataclass(frozen=True)
class Done:
    result: Any


Event = Progress | str | Reasoning | Done | None  # None is a heartbeat


@dataclass(frozen=True)
class Handle:
    """What a call reports through."""

    cancel: threading.Event
    emit: Callable[[Event], object]

    def options(self) -> dict[str, Any]:
        return {"cancel": self.cancel, "on_progress": self.emit}


Work = Callable[[Handle], Any]


async def events(work: Work, pool: Executor, cancel: threading.Event) -> AsyncGenerator[Event]:
    """Yield what the work reports, and last `Done`. Closing it waits until the work has stopped,
    so that a client cannot pile up work by going away."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[Event | asyncio.Future[Any]] = asyncio.Queue()
    handle = Handle(cancel, lambda event: loop.call_soon_threadsafe(queue.put_nowait, event))
    future = loop.run_in_executor(pool, work, handle)
    future.add_done_callback(queue.put_nowait)
    try:
        while True:
            event = None
            with anyio.move_on_after(HEARTBEAT_S):
                event = await queue.get()
            if isinstance(event, asyncio.Future):
                yield Done(event.result())
                return
            yield event
    finally:
        cancel.set()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(future, return_exceptions=True)
