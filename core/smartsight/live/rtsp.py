"""RTSP within the URL rules.

FFmpeg opens its own sockets and follows redirects, so it is given a relay on loopback. The relay
has the one connection that was checked, and ends it if the server names another.
"""

import selectors
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from smartsight.base.threads import in_background
from smartsight.errors import VideoError
from smartsight.media.url import Url
from smartsight.media.web import Client

_REDIRECT = b"location:"
_ACCEPT_S = 5


@contextmanager
def relayed(url: Url, client: Client) -> Iterator[str]:
    """An address for FFmpeg, which has to ask for the pictures on the same connection."""
    with client.connect(url) as camera, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(_ACCEPT_S)
        was_redirected = in_background(lambda: _relay(listener, camera))
        parts = urlsplit(url.text)
        login, at, _ = parts.netloc.rpartition("@")
        netloc = f"{login}{at}127.0.0.1:{listener.getsockname()[1]}"
        try:
            yield parts._replace(scheme="rtsp", netloc=netloc).geturl()
        except Exception:
            with suppress(OSError):
                socket.socket.shutdown(camera, socket.SHUT_RDWR)
            if was_redirected.result():
                raise VideoError("it redirects; give the address that it redirects to") from None
            raise


def _relay(listener: socket.socket, camera: socket.socket) -> bool:
    """Copy both ways until either side ends. True if it was stopped for a redirect."""
    with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
        with listener:
            player, _ = listener.accept()
        with player:
            selector.register(player, selectors.EVENT_READ, (player, camera))
            selector.register(camera, selectors.EVENT_READ, (camera, player))
            seen = b""
            while True:
                for key, _ in selector.select():
                    source, target = key.data
                    if not (data := source.recv(2**16)):
                        return False
                    if source is camera:
                        # FFmpeg ignores case and carriage returns in a header's name.
                        seen = seen[-len(_REDIRECT) :] + data.replace(b"\r", b"").lower()
                        if b"\n" + _REDIRECT in seen:
                            return True
                    target.sendall(data)
    return False
