"""Telling stills from pixels."""

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from smartsight import Video
from smartsight.media.likeness import still_since


def slide(text, size=(1280, 720)):
    picture = Image.new("RGB", size, "ivory")
    ImageDraw.Draw(picture).text((100, 100), "Quarterly report", "navy", font_size=60)
    ImageDraw.Draw(picture).text((100, 400), text, "dimgray", font_size=20)
    return np.asarray(picture)


def stills_of(pictures):
    return still_since([picture[None] for picture in pictures])


def test_compression_and_grain_are_no_change(tmp_path):
    rng = np.random.default_rng(0)
    with av.open(path := tmp_path / "talk.mp4", "w") as output:
        stream = output.add_stream("libx264", 2, {"g": "3"}, width=1280, height=720)
        for _ in range(8):
            grainy = (slide("12") + rng.normal(0, 3, (720, 1280, 1))).clip(0, 255).astype(np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(grainy)))
        output.mux(stream.encode(None))
    assert stills_of(Video(path).sample(4).pixels) == [0, 0, 0, 0]


@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080)])
@pytest.mark.parametrize("other", ["Up 18%", "Up 19%", "Up 1.3%"])
def test_one_small_digit_is_a_change(size, other):
    assert stills_of([slide(text, size) for text in ("Up 13%", other, other)]) == [0, 1, 1]


def test_slow_changes_add_up():
    fading = [np.full((40, 40, 3), level, np.uint8) for level in (0, 6, 12, 18, 24)]
    assert stills_of(fading) == [0, 0, 2, 2, 4]
