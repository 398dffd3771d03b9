"""Fetching a URL within the caller's limits.

This opens its own sockets, so that the address that was checked is the one that is used.
"""

import base64
import http.client
import socket
import ssl
import string
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from smartsight.base.control import Control
from smartsight.errors import VideoError
from smartsight.media.spool import Spool
from smartsight.media.url import Url, is_public
from smartsight.options import Access

_PORTS = {"http": 80, "https": 443}
_REDIRECTS = 301, 302, 303, 307, 308
_MAX_REDIRECTS = 10
_POLL_S = 0.05


def download(url: Url, access: Access, control: Control) -> Spool:
    """Download in a thread, so that a stalled DNS lookup or server cannot block the caller."""
    if not access.max_download_bytes:
        raise VideoError("max_download_bytes=0 forbids downloads")
    transfer = _Transfer(url, access)
    timeout_s = access.download_timeout_s
    deadline_s = time.monotonic() + timeout_s
    threading.Thread(target=transfer.run, name="smartsight-download", daemon=True).start()
    with closing(transfer):
        while not wait([transfer.outcome], _POLL_S).done:
            control.raise_if_stopped()
            if time.monotonic() > deadline_s:
                raise VideoError(f"it took longer than download_timeout_s={timeout_s:g}")
    if isinstance(outcome := transfer.outcome.result(), str):
        raise VideoError(outcome)
    return outcome


class _Transfer:
    def __init__(self, url: Url, access: Access) -> None:
        self._url = url
        self._access = access
        self._socket: socket.socket | None = None
        self._is_closed = False
        # A failure is passed on as text, because an exception could quote the URL's credentials.
        self.outcome: Future[Spool | str] = Future()

    def run(self) -> None:
        try:
            with ExitStack() as stack:
                chunks = self._body(self._follow(stack))
                label = f"at {self._url.origin}"
                self.outcome.set_result(Spool(chunks, self._access.max_download_bytes, label))
        except (VideoError, OSError) as error:
            self.outcome.set_result(getattr(error, "strerror", None) or str(error))
        except Exception as error:
            self.outcome.set_result(f"the request failed with {type(error).__name__}")

    def close(self) -> None:
        self._is_closed = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # under any TLS layer

    def _follow(self, stack: ExitStack) -> http.client.HTTPResponse:
        url = self._url
        given = urlsplit(url.text)
        for _ in range(_MAX_REDIRECTS + 1):
            parts = urlsplit(url.text)
            headers = {"User-Agent": "smartsight"}
            if parts.scheme not in _PORTS:
                raise VideoError(f"it redirects to a {parts.scheme}: URL")
            if given.username and url.origin == self._url.origin:
                login = unquote(f"{given.username}:{given.password or ''}").encode()
                headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
            connection = stack.enter_context(closing(self._connect(parts)))
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("GET", quote(target, string.punctuation), headers=headers)
            response = stack.enter_context(connection.getresponse())
            if response.status == 200:
                return response
            location = response.getheader("Location")
            if response.status not in _REDIRECTS or not location:
                raise VideoError(f"the server answered with status {response.status}")
            url = Url.parse(urljoin(url.text, quote(location, string.punctuation, "latin-1")))
        raise VideoError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _connect(self, parts: SplitResult) -> http.client.HTTPConnection:
        host = parts.hostname or ""
        port = parts.port or _PORTS[parts.scheme]
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        allowed = {name.lower().strip("[]") for name in self._access.private_hosts}
        if not allowed & {host, "*"} and not all(map(is_public, addresses)):
            raise VideoError(f"{host} is not a public address; add it to private_hosts to allow it")
        timeout_s = self._access.download_timeout_s
        for address in addresses:
            try:
                self._socket = socket.create_connection((address, port), min(timeout_s, 10))
                break
            except OSError:
                if address == addresses[-1]:
                    raise
        assert self._socket
        self._socket.settimeout(timeout_s + 1)
        if parts.scheme == "https":
            context = ssl.create_default_context()
            self._socket = context.wrap_socket(self._socket, server_hostname=host)
        connection = http.client.HTTPConnection(host, port)
        connection.sock = self._socket
        connection.default_port = _PORTS[parts.scheme]
        return connection

    def _body(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        limit = self._access.max_download_bytes
        if (response.length or 0) > limit:
            raise VideoError(f"its {response.length:,} bytes are past max_download_bytes={limit}")
        while not self._is_closed and (chunk := response.read(2**20)):
            yield chunk
        if response.length:
            raise VideoError(f"the download ended {response.length:,} bytes early")
