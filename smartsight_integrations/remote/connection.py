"""Requests to one server, which a call can stop waiting for."""

import json
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2

from smartsight import InputError, ServerError, VideoError
from smartsight.base.control import Control
from smartsight.media.sources import File, open_file
from smartsight.media.url import Url
from smartsight_integrations.wire.requests import EVENTS, VIDEO_HEADER
from smartsight_integrations.wire.results import UnknownFileError, error_from

Json = dict[str, Any]
Files = Mapping[str, tuple[str, File]]

# A server that works sends a line four times a second, so only an upload is silent for long.
_TIMEOUT = httpx2.Timeout(120, connect=10)
_BUSY_PAUSE_S = 0.25


class _BusyError(Exception):
    pass


class Connection:
    def __init__(self, base_url: str, api_key: str | None) -> None:
        try:
            self._origin = Url.parse(base_url).origin
        except VideoError:
            self._origin = ""
        if not self._origin.startswith(("http://", "https://")):
            raise InputError("base_url has to be like http://localhost:8000/v1.")
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError("The API key has to be printable ASCII.")
        self._client = httpx2.Client(
            base_url=base_url.rstrip("/").removesuffix("/v1") + "/v1",
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )

    def get(self, path: str) -> Any:
        with self._naming_errors():
            return self._checked(self._client.get(path)).json()

    def events(self, path: str, body: Json, files: Files, control: Control) -> Generator[Json]:
        """A file is uploaded only if the server lacks it. A full queue is waited for."""
        headers = {VIDEO_HEADER: next(iter(files), "")}
        lacks_files = has_uploaded = False
        while True:
            control.raise_if_stopped()
            try:
                with self._naming_errors():
                    if lacks_files:
                        self._upload(files, headers)
                        lacks_files, has_uploaded = False, True
                    yield from self._post(path, body, headers, control)
                return
            except UnknownFileError:
                if has_uploaded:
                    raise
                lacks_files = True
            except _BusyError:
                time.sleep(_BUSY_PAUSE_S)

    def close(self) -> None:
        self._client.close()

    def _post(
        self, path: str, body: Json, headers: dict[str, str], control: Control
    ) -> Generator[Json]:
        sent = headers | {"Accept": EVENTS, "Content-Type": "application/json"}
        result = None
        with self._client.stream("POST", path, content=json.dumps(body), headers=sent) as response:
            for line in self._checked(response).iter_lines():
                control.raise_if_stopped()
                event = json.loads(line)
                if "error" in event:
                    raise error_from(event)
                if "result" in event:  # the response is read to its end, to keep the connection
                    result = event
                else:
                    yield event
        if result is None:
            raise ServerError(f"The server at {self._origin} stopped before it had answered.")
        yield result

    def _upload(self, files: Files, headers: dict[str, str]) -> None:
        for file_id, (name, source) in files.items():
            if self._client.get(f"files/{file_id}", headers=headers).is_success:
                continue
            with open_file(source) as file:
                form = {"file": (name.encode(errors="replace").decode(), file)}
                self._checked(self._client.post("files", files=form, headers=headers))

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        if response.status_code == 429:
            raise _BusyError
        if response.is_success:
            return response
        try:
            error = error_from(json.loads(response.read()))
        except ValueError, LookupError, TypeError:
            error = ServerError(f"The server at {self._origin} replied {response.status_code}.")
        raise error

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        if self._client.is_closed:
            raise InputError("The engine has been closed.")
        try:
            yield
        except (httpx2.HTTPError, json.JSONDecodeError) as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise ServerError(f"Cannot use the server at {self._origin}: {cause}.") from error
