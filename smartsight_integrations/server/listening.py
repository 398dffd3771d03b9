"""Taking a port, and running an application on it until a signal comes."""

import ipaddress
import socket

import uvicorn
from starlette.types import ASGIApp

from smartsight import InputError
from smartsight_integrations.wire.settings import KEY_VARIABLE, ServerSettings


def bind(settings: ServerSettings, api_key: str | None) -> socket.socket:
    """Call it before the model loads. Connections are refused until a server runs on it."""
    place = f"{settings.host}, port {settings.port}"
    try:
        [(family, kind, protocol, _, address), *_] = socket.getaddrinfo(
            settings.host or "0.0.0.0", settings.port, type=socket.SOCK_STREAM
        )
        if not api_key and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"Others can reach {settings.host}, so set {KEY_VARIABLE} first.")
        # The protocol has to be named, or asyncio leaves Nagle's delay on.
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise InputError(f"Cannot listen on {place}: {error.strerror}.") from error
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp, quiet: bool) -> uvicorn.Server:
    """On SIGTERM it takes no more requests, and finishes those that it has."""
    level = "warning" if quiet else "info"
    return uvicorn.Server(uvicorn.Config(app, log_level=level, ws="none", server_header=False))
