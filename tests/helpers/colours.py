"""Videos of plain colours, and an encoder that can tell them apart."""

import numpy as np
import torch
from torch.nn.functional import normalize

from helpers import clips

NAMES = "red", "green", "blue"


def colour_frames(fps=2, **seconds):
    pixels = [
        220 * np.eye(3)[NAMES.index(name)] for name, s in seconds.items() for _ in range(s * fps)
    ]
    return np.broadcast_to(np.uint8(pixels)[:, None, None], (len(pixels), 56, 56, 3)).copy()


def write_colours(path, **seconds):
    return clips.write(path, colour_frames(**seconds))


class ColourEncoder:
    """A matching pair has a cosine of about 0.15, as with SigLIP, and any other about 0."""

    fingerprint = "colours"

    def __init__(self):
        self.pictures_seen = 0

    def pictures(self, pixels):
        self.pictures_seen += len(pixels)
        return normalize(torch.tensor([[*p.mean((0, 1)).tolist(), 0] for p in pixels]))

    def texts(self, texts):
        return normalize(
            torch.tensor([[*(0.15 * (n in t.split()) for n in NAMES), 1] for t in texts])
        )

    words = texts
