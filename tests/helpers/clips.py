"""Small synthetic videos."""

import av
import numpy as np

from smartsight import Message, Video


def scenes(lengths=(3, 2, 3), size=(84, 112), seed=0):
    """Shots of coloured blocks, each with a little sensor noise."""
    rng = np.random.default_rng(seed)
    shots = []
    for length in lengths:
        blocks = rng.integers(0, 256, (size[0] // 14, size[1] // 14, 3))
        picture = blocks.repeat(14, 0).repeat(14, 1)
        shots.append(picture + rng.normal(0, 2, (length, *picture.shape)))
    return np.concatenate(shots).clip(0, 255).astype(np.uint8)


def write(path, frames, fps=2):
    """Uncompressed, so that clips of one shape have one size."""
    with av.open(str(path), "w", "avi") as output:
        height, width = frames.shape[1:3]
        stream = output.add_stream("rawvideo", fps, width=width, height=height, pix_fmt="yuv420p")
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        output.mux(stream.encode(None))
    return path


def turn(source, question="What happens?"):
    return [Message("user", [source if isinstance(source, Video) else Video(source), question])]
