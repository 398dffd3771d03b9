"""Sources, ranges and their errors."""

import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import clips
from smartsight import Video, VideoError


def test_every_way_to_give_a_file_gives_the_same_frames(clip, monkeypatch):
    monkeypatch.chdir(clip.parent)
    data = clip.read_bytes()
    url = f"data:video/avi;base64,{base64.b64encode(data).decode()}"
    sources = [clip, str(clip), clip.name, clip.as_uri(), data, io.BytesIO(data), url]
    assert len({Video(source).sample(3).digest() for source in sources}) == 1


def test_every_way_to_give_frames_gives_the_same_frames():
    pixels = clips.scenes()
    for source in (pixels, list(pixels), torch.tensor(pixels), [*map(Image.fromarray, pixels)]):
        frames = Video(source, fps=4).sample(4)
        assert np.array_equal(frames.pixels, pixels[1::2])
        assert frames.times_s == (0.25, 0.75, 1.25, 1.75)


def test_sampled_frames_keep_their_times(clip):
    frames = Video(clip, start_s=1).sample(4)
    assert Video(frames).sample(8).digest() == frames.digest()
    assert Video(frames).sample(2).times_s == frames.times_s[1::2]


def test_a_range_that_overruns_stops_at_the_end(clip):
    assert Video(clip, start_s="3", end_s=99).sample(8).times_s == (3.0, 3.5)


def test_a_range_inside_one_frame_gives_that_frame(clip):
    assert Video(clip, start_s=1.1, end_s=1.2).sample(8).times_s == (1.0,)


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        ("missing.mp4", {}, "missing.mp4'.*No such file"),
        (".", {}, "directory"),
        (b"not a video" * 9, {}, "99 bytes.*not a video"),
        (b"", {}, "empty"),
        ("s3://user:secret@bucket/a.mp4?key=secret", {}, "s3://bucket: give a local file"),
        ("http://user:secret/word@[bad", {}, "valid host"),
        ("https:/user:secret@host/a.mp4", {}, "valid host"),
        ("a\0.mp4", {}, "null character"),
        (io.StringIO("text"), {}, "binary mode"),
        (torch.zeros(2, 3, 8, 8, dtype=torch.bfloat16), {}, "Tensor of dtype float"),
        ("data:video/mp4;base64,a", {}, "base64"),
        (np.zeros((2, 8, 8, 3)), {}, "float64"),
        (np.zeros((8, 8, 3), np.uint8), {}, r"shape \[8, 8, 3\]"),
        ([], {}, "RGB frames"),
        (None, {}, "NoneType"),
        ([np.zeros((8, 8, 3), np.uint8), np.zeros((9, 8, 3), np.uint8)], {}, "different sizes"),
        (clips.scenes(), {"start_s": 8}, "past its end at 8.00 s"),
        (clips.scenes(), {"start_s": 3, "end_s": 3}, "not after"),
        (clips.scenes(), {"start_s": -1}, "start_s must be a number"),
        (clips.scenes(), {"end_s": "soon"}, "end_s must be a number"),
        (clips.scenes(), {"fps": 0}, "above zero"),
        ("a.mp4", {"fps": 2}, "its own times"),
    ],
)
def test_bad_input_names_its_cause(source, keywords, message):
    with pytest.raises(VideoError, match=message) as caught:
        Video(source, **keywords).sample(4)
    assert "secret" not in str(caught.value)
