"""Each kind of file gives the frames that a player shows, or a refusal that names the cause."""

import numpy as np
import pytest

from helpers import video_variants
from smartsight import Video, VideoError

PLAYABLE = [variant.name for variant in video_variants.variants()]
REFUSED = {
    "audio_only.mp4": "no video stream",
    "audio_with_cover.m4a": "no video stream",
    "empty.mp4": "empty",
    "text.mp4": "not a video",
    "truncated_no_moov.mp4": "truncated",
    "truncated_faststart.mp4": "truncated",
    "playlist_hls.mp4": "not a video",
    "playlist_concat.mp4": "not a video",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    return folder, video_variants.build(folder)


def frame_number(picture):
    cells = np.array_split(picture[-3].mean(axis=-1), video_variants.CODE_BITS)
    return int("".join("1" if cell.mean() > 128 else "0" for cell in cells), 2)


@pytest.mark.parametrize("count", [2, 7, 400])
@pytest.mark.parametrize("name", PLAYABLE)
def test_frames_are_those_on_screen(corpus, name, count):
    folder, expected = corpus[0], corpus[1][name]
    times = np.array(expected["frame_times"])
    frames = Video(folder / name).sample(count)

    assert frames.duration_s == pytest.approx(expected["duration"], abs=0.002)
    assert frames.pixels.shape[1:] == (expected["height"], expected["width"], 3)
    numbers = [frame_number(picture) for picture in frames.pixels]
    assert frames.times_s == pytest.approx(times[numbers], abs=0.002)
    if count >= len(times):
        assert numbers == list(range(len(times)))
    else:
        moments = (np.arange(count) + 0.5) * expected["duration"] / count
        ends = np.append(times[1:], expected["duration"])
        assert np.all((times[numbers] - 0.002 <= moments) & (moments < ends[numbers] + 0.002))
    for picture, number in zip(frames.pixels, numbers, strict=True):
        scene = next(s for s in expected["scenes"] if times[number] < s["end"] - 1e-4)
        assert picture[len(picture) // 2, -10].tolist() == pytest.approx(scene["rgb"], abs=12)
        assert picture[4, 4].min() > 230


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_bad_files_are_refused_by_name_and_cause(corpus, name, cause):
    with pytest.raises(VideoError, match=f"{name}'.*{cause}"):
        Video(corpus[0] / name).sample(8)


def test_a_range_is_sampled_evenly_and_keeps_the_video_clock(corpus):
    frames = Video(corpus[0] / "h264.mp4", start_s=2, end_s=4).sample(5)
    assert [frame_number(picture) for picture in frames.pixels] == [66, 78, 90, 102, 114]
    assert frames.times_s == pytest.approx([2.2, 2.6, 3.0, 3.4, 3.8])
    assert (frames.span_s, frames.duration_s) == (2, 6)
