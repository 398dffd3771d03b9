"""Sources, ranges and their errors."""

import base64
import io
import os
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import clips
from helpers.checks import digest_of
from smartsight import Image as Picture
from smartsight import Message, Video, VideoError


def test_every_way_to_give_a_file_gives_the_same_frames(clip, monkeypatch):
    monkeypatch.chdir(clip.parent)
    data = clip.read_bytes()
    url = f"data:video/avi;base64,{base64.b64encode(data).decode()}"
    sources = [clip, str(clip), clip.name, clip.as_uri(), data, io.BytesIO(data), url]
    assert len({digest_of(Video(source).sample(3)) for source in sources}) == 1


def test_every_way_to_give_frames_gives_the_same_frames():
    pixels = clips.scenes()
    channels_first = torch.tensor(pixels).permute(0, 3, 1, 2)
    lists = list(pixels), list(channels_first), [*map(Image.fromarray, pixels)]
    for source in (pixels, torch.tensor(pixels), channels_first, *lists):
        frames = Video(source, fps=4).sample(4)
        assert np.array_equal(frames.pixels, pixels[1::2])
        assert frames.times_s == (0.25, 0.75, 1.25, 1.75)


def test_sampled_frames_keep_their_times(clip):
    frames = Video(clip, start_s=1).sample(4)
    assert digest_of(Video(frames).sample(8)) == digest_of(frames)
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


def test_a_file_object_may_be_closed_afterwards_and_pickled(clip):
    with clip.open("rb") as file:
        video = Video(file)
    copy = pickle.loads(pickle.dumps(video))
    assert digest_of(copy.sample(3)) == digest_of(Video(clip).sample(3))


def test_an_open_decord_reader(ball_clip, engine):
    reader = pytest.importorskip("decord").VideoReader(str(ball_clip))
    ours, theirs = (Video(s, start_s=1, end_s=3).sample(5) for s in (ball_clip, reader))
    assert theirs.times_s == pytest.approx(ours.times_s, abs=1e-3)
    assert abs(theirs.pixels.astype(int) - ours.pixels).mean() < 2
    assert len(engine.ask(reader, "What?").times_s) == 4


@pytest.mark.skipif(os.name == "nt", reason="no named pipes")
def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    with pytest.raises(VideoError, match="not a regular file"):
        Video(tmp_path / "pipe.mp4").sample(2)


def test_media_root_confines_paths_links_and_file_urls(engine, clip, tmp_path):
    (root := tmp_path / "media").mkdir()
    (tmp_path / "media-2").mkdir()
    inside, beside = (
        clips.write(f / "a.avi", clips.scenes()) for f in (root, tmp_path / "media-2")
    )
    (root / "link.avi").symlink_to(clip)
    wanted = engine.ask(clip, "What?").text  # which also caches it
    assert engine.ask(inside, "What?", media_root=root).text == wanted
    for path in (clip, clip.as_uri(), beside, root / "link.avi", root / "../missing.avi"):
        for part in (Video(path), Picture(path)):
            with pytest.raises(VideoError, match="outside media_root"):
                engine.chat([Message("user", [part, "What?"])], media_root=root)
