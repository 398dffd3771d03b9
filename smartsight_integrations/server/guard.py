"""What every request has to pass before its body is read."""

import asyncio
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smartsight_integrations.wire.results import TooLargeError, error_body
from smartsight_integrations.wire.settings import ServerSettings

UPLOAD_PATH = "/v1/files"
_WITHOUT_KEY = {"/", "/page.js", "/health", "/ready", "/openapi.json"}
_FORM_BYTES = 2**12  # what a form adds to its file
_SILENCE_S = 30
_CODES = {400: "InputError", 413: TooLargeError.__name__, 422: "InputError"}


class Load:
    """How many requests are running or waiting."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.count = 0

    @property
    def is_full(self) -> bool:
        return self.count >= self.most


def refusal(error: HTTPException) -> JSONResponse:
    body = error_body(error.status_code, error.detail, _CODES.get(error.status_code))
    return JSONResponse(body, error.status_code, error.headers)


class Guard:
    def __init__(
        self, app: ASGIApp, settings: ServerSettings, api_key: str | None, load: Load
    ) -> None:
        self._app = app
        self._settings = settings
        self._names = {"localhost", *(name.lower() for name in settings.allowed_hosts)}
        self._api_key = api_key
        self._load = load

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        most_bytes = self._settings.max_body_bytes
        if scope["path"] == UPLOAD_PATH:
            most_bytes = self._settings.max_upload_bytes + _FORM_BYTES
        is_work = scope["method"] == "POST"
        try:
            self._check_the_sender(headers, scope["path"])
            _check_size(int(headers.get("content-length", 0)), most_bytes)
            if is_work and self._load.is_full:
                raise HTTPException(429, "The server's queue is full.", {"Retry-After": "1"})
        except HTTPException as error:
            await refusal(error)(scope, receive, send)
            return
        self._load.count += is_work
        try:
            await self._app(scope, _limited(receive, most_bytes), send)
        finally:
            self._load.count -= is_work

    def _check_the_sender(self, headers: Headers, path: str) -> None:
        """A web page elsewhere can reach loopback, by its own name or by ours."""
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            raise HTTPException(403, "This Host is not the server's. See --allowed-hosts.")
        if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
            raise HTTPException(403, "A page from another origin may not use this server.")
        if self._api_key and path not in _WITHOUT_KEY:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(key.encode("latin-1"), self._api_key.encode())
            if scheme.lower() != "bearer" or not is_right:
                challenge = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(401, "The API key is missing or wrong.", challenge)

    def _is_ours(self, host: str) -> bool:
        """Only a name can be pointed at us by someone else, so any address will do."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise HTTPException(413, f"The body is past the server's limit of {most_bytes:,} bytes.")


def _limited(receive: Receive, most_bytes: int) -> Receive:
    """A body that is sent in chunks does not state its length."""
    size = 0
    has_more = True

    async def counted() -> Message:
        nonlocal size, has_more
        try:
            # A sender that has stalled would keep its place in the queue, and hold up a shutdown.
            async with asyncio.timeout(_SILENCE_S if has_more else None):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "The body stopped coming.", {"Connection": "close"}) from None
        has_more = message.get("more_body", False)
        size += len(message.get("body", b""))
        _check_size(size, most_bytes)
        return message

    return counted
