"""llama.cpp's server as a peer. Build it for the machine, and convert the model with its script.

In the projector, set `clip.vision.preproc_image_size` to 512 with its `gguf_set_metadata.py`.
Otherwise it enlarges each frame to 17 tiles, which is no fair comparison.
"""

import base64
import io
import json
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import torch
from PIL import Image

_SIDE = 512
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class LlamaCpp:
    def __init__(self, address):
        self._address = address

    def generate(self, frames, question, tokens):
        """A greedy answer from a cold cache. Returns the server's timings.

        It encodes each picture twice, whole and as one tile, so half the frames are the same work.
        """
        pictures = [_as_part(pixels) for pixels in frames.pixels[::2]]
        body = {
            "messages": [
                {"role": "user", "content": [*pictures, {"type": "text", "text": question}]}
            ],
            "temperature": 0,
            "max_tokens": tokens,
            "ignore_eos": True,
            "cache_prompt": False,
        }
        request = urllib.request.Request(
            f"{self._address}/v1/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with _DIRECT.open(request) as response:
            return json.load(response)["timings"]


@contextmanager
def serving(server, model, projector):
    """Run `llama-server` on loopback, with as many threads as PyTorch has."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [server, "--model", model, "--mmproj", projector, "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--threads", str(torch.get_num_threads()), "--parallel", "1", "--cache-ram", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(address):
                if process.poll() is not None:
                    raise RuntimeError(f"{server} ended with status {process.returncode}.")
                time.sleep(0.1)
            yield LlamaCpp(address)
        finally:
            process.terminate()


def _is_ready(address):
    try:
        _DIRECT.open(f"{address}/health").close()
    except OSError:
        return False
    return True


def _as_part(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).resize((_SIDE, _SIDE)).save(file, "BMP")
    url = f"data:image/bmp;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
