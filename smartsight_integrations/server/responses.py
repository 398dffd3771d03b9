"""A running call as a response: whole, as OpenAI's stream, or as a line for each event."""

import asyncio
import json
import logging
import threading
import traceback
from concurrent.futures import Executor
from contextlib import aclosing
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from smartsight import Progress, Reasoning, SmartSightError
from smartsight_integrations.server.running import Done, Event, Work, events
from smartsight_integrations.wire.requests import EVENTS
from smartsight_integrations.wire.results import error_body, status_of

CLIENT_LEFT = 499
_log = logging.getLogger("smartsight.server")


class Whole:
    """How events are written. An empty text is not sent, so an early error keeps its status."""

    media_type = "application/json"

    def event(self, event: Event) -> str:
        return json.dumps(event.result) if isinstance(event, Done) else ""

    def error(self, body: dict[str, Any]) -> str:
        return json.dumps(body)


class EventLines(Whole):
    media_type = EVENTS

    def event(self, event: Event) -> str:
        line: dict[str, Any]
        match event:
            case Progress():
                line = {"progress": event._asdict()}
            case str():
                line = {"text": event}
            case Reasoning():
                line = {"reasoning": event.text}
            case Done():
                line = {"result": event.result}
            case None:
                line = {}
        return json.dumps(line) + "\n"

    def error(self, body: dict[str, Any]) -> str:
        return json.dumps(body) + "\n"


class Relay(Response):
    """A client that goes away cancels the work."""

    def __init__(self, work: Work, form: Whole, pool: Executor) -> None:
        super().__init__()
        self._work = work
        self._form = form
        self._pool = pool
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cancel = threading.Event()
        watching = asyncio.create_task(_disconnection(receive))
        watching.add_done_callback(lambda _: cancel.set())
        try:
            async with aclosing(events(self._work, self._pool, cancel)) as following:
                async for event in following:
                    if text := self._form.event(event):
                        await self._write(send, text, self._form.media_type, 200)
        except Exception as error:
            status, body = (CLIENT_LEFT, {}) if watching.done() else described(error)
            form = self._form if self._has_begun else Whole()
            await self._write(send, form.error(body), form.media_type, status)
        finally:
            watching.cancel()
        await send({"type": "http.response.body"})

    async def _write(self, send: Send, text: str, media_type: str, status: int) -> None:
        if not self._has_begun:
            self._has_begun = True
            # The last asks a proxy to pass each piece on at once.
            names = {"content-type": media_type, "x-accel-buffering": "no"}
            headers = [(name.encode(), value.encode()) for name, value in names.items()]
            await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": text.encode(), "more_body": True})


def described(error: Exception) -> tuple[int, dict[str, Any]]:
    """An error's status and body. The log gets no message, since that may quote a prompt."""
    status = status_of(error)
    if status >= 500:
        where = "".join(traceback.format_tb(error.__traceback__))
        _log.error("A request failed with %s:\n%s", type(error).__name__, where)
    if isinstance(error, SmartSightError):
        return status, error_body(status, str(error), type(error).__name__)
    return status, error_body(status, f"The server failed with {type(error).__name__}.")


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
