"""`smartsight serve` and `smartsight mcp`."""

import argparse
import hashlib
import os
import socket
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from smartsight import InputError
from smartsight.base.files import user_path
from smartsight.options import IndexOptions
from smartsight_integrations._extras import needs_extra
from smartsight_integrations.cli import flags
from smartsight_integrations.cli.library import open_library
from smartsight_integrations.cli.status import OK
from smartsight_integrations.cli.video import engine_for
from smartsight_integrations.wire.settings import ServerSettings, key_from_environment


def add_command(commands: Any) -> None:
    serve = commands.add_parser(
        "serve",
        help="serve one model to many programs",
        description="Serve OpenAI's API. The answering flags are every request's defaults.",
    )
    serve.add_argument("--store", type=Path, metavar="FOLDER", help="a library to search and ask")
    flags.add_flags(serve, "serving", ServerSettings)
    flags.add_engine_flags(serve)
    serve.set_defaults(run=run_serve)
    mcp = commands.add_parser(
        "mcp",
        help="offer a folder's videos to an MCP client",
        description="Serve MCP on standard input and output, or with --http at /mcp.",
    )
    mcp.add_argument("folder", metavar="FOLDER", help="the client can reach no other videos")
    mcp.add_argument(
        "--store",
        type=Path,
        metavar="FOLDER",
        help="the index for searches; by default in the cache",
    )
    mcp.add_argument("--http", action="store_true", help="listen on a port")
    flags.add_flags(mcp, "with --http", ServerSettings, only=("host", "port", "allowed_hosts"))
    flags.add_server_flag(mcp)
    flags.add_engine_flags(mcp)
    mcp.set_defaults(run=run_mcp)


def run_serve(arguments: argparse.Namespace) -> int:
    settings = ServerSettings.take(dict(vars(arguments)))
    options = flags.engine_options(arguments)
    if (root := options.get("media_root")) is not None and not user_path(root).is_dir():
        raise InputError(f"--media-root {root!r} is not a folder.")
    from smartsight_integrations.cli.progress import load_engine
    from smartsight_integrations.server import create_app
    from smartsight_integrations.server.listening import bind

    api_key = key_from_environment()
    with bind(settings, api_key) as listener:
        library = open_library(arguments) if arguments.store else None
        engine = load_engine(arguments.model, options, arguments.quiet)
        app = create_app(engine, settings, library=library, api_key=api_key)
        _listen(app, listener, "", arguments.quiet)
    return OK


def run_mcp(arguments: argparse.Namespace) -> int:
    settings = ServerSettings.take(dict(vars(arguments)))
    options = flags.engine_options(arguments)
    with needs_extra("mcp", "mcp", "fastapi", "starlette", "uvicorn", "prometheus_client"):
        from smartsight_integrations.server.listening import bind
        from smartsight_integrations.server.mcp import VideoTools, http_app, mcp_server

    with ExitStack() as stack:
        store = arguments.store or _usual_store(arguments.folder)
        if arguments.no_cache and not arguments.store:
            store = Path(stack.enter_context(TemporaryDirectory()))
        indexing = {name: options[name] for name in options.keys() & IndexOptions.model_fields}
        tools = VideoTools(arguments.folder, partial(engine_for, arguments), store, indexing)
        server = mcp_server(tools)
        if not arguments.http:
            server.run()
            return OK
        api_key = key_from_environment()
        listener = stack.enter_context(bind(settings, api_key))
        _listen(http_app(server, settings, api_key), listener, "/mcp", arguments.quiet)
    return OK


def _usual_store(folder: str) -> Path:
    from platformdirs import user_cache_path

    name = hashlib.sha256(os.fsencode(user_path(folder).resolve())).hexdigest()[:16]
    return user_cache_path("smartsight") / "stores" / name


def _listen(app: Any, listener: socket.socket, path: str, quiet: bool) -> None:
    from smartsight_integrations.server.listening import address_of, server_for

    listener.listen()
    print(f"Listening at {address_of(listener)}{path}", file=sys.stderr, flush=True)
    server_for(app, quiet).run([listener])
