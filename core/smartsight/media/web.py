"""Connections and requests within the URL rules.

This opens its own sockets, so that the address that was checked is the one that is used.
"""

import base64
import http.client
import socket
import ssl
import string
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote, unquote, urljoin, urlsplit

import av
import truststore

from smartsight.errors import VideoError
from smartsight.media.url import Url, is_public
from smartsight.options import Access

_REDIRECTS = 301, 302, 303, 307, 308
_MAX_REDIRECTS = 10
_CONNECT_S = 10


class Client:
    """It has one connection at a time, which another thread may break off."""

    def __init__(self, access: Access, timeout_s: float) -> None:
        self._access = access
        self._timeout_s = timeout_s
        self._socket: socket.socket | None = None
        self.is_closed = False

    def close(self) -> None:
        self.is_closed = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # under any TLS layer

    def get(
        self, url: Url, stack: ExitStack, login: Url | None = None
    ) -> tuple[http.client.HTTPResponse, Url]:
        """The response and where it came from. A password goes to its own origin only."""
        login = login or url
        given = urlsplit(login.text)
        for _ in range(_MAX_REDIRECTS + 1):
            parts = urlsplit(url.text)
            headers = {"User-Agent": "smartsight"}
            if parts.scheme not in ("http", "https"):
                raise VideoError(f"it redirects to a {parts.scheme}: URL")
            if given.username and url.origin == login.origin:
                secret = unquote(f"{given.username}:{given.password or ''}").encode()
                headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
            connection = stack.enter_context(closing(http.client.HTTPConnection(*url.address)))
            connection.sock = self.connect(url)
            connection.default_port = url.default_port
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request("GET", quote(target, string.punctuation), headers=headers)
            response = stack.enter_context(connection.getresponse())
            if response.status == 200:
                return response, url
            location = response.getheader("Location")
            if response.status not in _REDIRECTS or not location:
                raise VideoError(f"the server answered with status {response.status}")
            url = Url.parse(urljoin(url.text, quote(location, string.punctuation, "latin-1")))
        raise VideoError(f"it redirects more than {_MAX_REDIRECTS} times")

    def connect(self, url: Url) -> socket.socket:
        host, port = url.address
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        allowed = {name.lower().strip("[]") for name in self._access.private_hosts}
        is_allowed = allowed & {host, url.host_and_port.strip("[]"), "*"}
        if not is_allowed and not all(map(is_public, addresses)):
            raise VideoError(f"{host} is not a public address; add it to private_hosts to allow it")
        for address in addresses:
            try:
                timeout_s = min(self._timeout_s, _CONNECT_S)
                self._socket = socket.create_connection((address, port), timeout_s)
                break
            except OSError:
                if address == addresses[-1]:
                    raise
        assert self._socket
        self._socket.settimeout(self._timeout_s)
        if url.is_encrypted:
            # The system's own roots: python.org's build for macOS starts with none.
            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._socket = context.wrap_socket(self._socket, server_hostname=host)
        return self._socket


def cause_without_secrets(error: Exception) -> str:
    """Any other error could quote a URL's credentials."""
    if isinstance(error, VideoError | OSError | av.FFmpegError):
        return (getattr(error, "strerror", None) or str(error)).rstrip(".")
    return f"the request failed with {type(error).__name__}"
