"""Real RTSP and HLS servers on loopback, which play a file in real time."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

PROGRAMS = "ffmpeg", "mediamtx"
_LOGIN = f"Authorization: Basic {b64encode(b'feeder:x').decode()}\r\n"


@dataclass
class Camera:
    url: str
    port: int
    started_s: float  # when it began to play


def are_installed():
    return all(map(shutil.which, PROGRAMS))


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def playing(path, loops, *output):
    again = ("-stream_loop", -1) if loops else ()
    return running("ffmpeg", "-v", "fatal", "-re", *again, "-i", path, "-c", "copy", *output)


@contextmanager
def rtsp(path, folder, loops=True, port=0, password=""):
    port = port or _free_port()
    reader = {"user": "guard" if password else "any", "pass": password}
    users = [
        {"user": "feeder", "pass": "x", "permissions": [{"action": "publish"}, {"action": "read"}]},
        reader | {"permissions": [{"action": "read"}]},
    ]
    settings = {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "authInternalUsers": users,
        "paths": {"hall": {}, "moved": {"source": "redirect", "sourceRedirect": "/hall"}},
    }
    (config := folder / "mediamtx.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{port}/hall"
    with ExitStack() as stack:
        stack.enter_context(running("mediamtx", config, cwd=folder))
        _wait_until(lambda: _reply(port))
        output = "-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://feeder:x@{address}"
        stack.enter_context(playing(path, loops, *output))
        _wait_until(lambda: b" 200 " in _reply(port))
        login = f"guard:{password}@" if password else ""
        yield Camera(f"rtsp://{login}{address}", port, time.monotonic())


@contextmanager
def hls(path, folder, loops=True, port=0, segments="mpegts"):
    shutil.rmtree(root := folder / "hls", ignore_errors=True)
    root.mkdir()
    options = "-hls_time", 1, "-hls_flags", "delete_segments", "-hls_segment_type", segments
    with playing(path, loops, *options, root / "live.m3u8"), files(root, port) as port:
        started_s = time.monotonic()
        _wait_until((root / "live.m3u8").exists)
        yield Camera(f"http://127.0.0.1:{port}/live.m3u8", port, started_s)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def files(folder, port=0, handler=_Quiet):
    """Serve a folder, and give the port."""
    with ThreadingHTTPServer(("127.0.0.1", port), partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def piped(path, *output):
    """Standard input is a pipe that has this video, as fast as it is read."""
    command = (
        "ffmpeg",
        "-v",
        "fatal",
        "-i",
        path,
        *(output or ("-c", "copy", "-f", "matroska")),
        "-",
    )
    with (
        running(*command, stdout=subprocess.PIPE) as ffmpeg,
        patch.object(sys, "stdin", ffmpeg.stdout),
    ):
        yield


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _reply(port):
    """The first line of the server's reply to a reader, or nothing if it is not up."""
    request = f"DESCRIBE rtsp://127.0.0.1:{port}/hall RTSP/1.0\r\nCSeq: 1\r\n{_LOGIN}\r\n"
    try:
        with socket.create_connection(("127.0.0.1", port), 5) as connection:
            connection.sendall(request.encode())
            return connection.recv(100)
    except OSError:
        return b""


def _wait_until(is_ready):
    deadline_s = time.monotonic() + 60
    while not is_ready():
        assert time.monotonic() < deadline_s, "the server did not start"
        time.sleep(0.05)
