"""Each kind of file gives the frames that a player shows, or a refusal that names the cause."""

import io
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import video_variants
from helpers.marks import needs_ffmpeg
from smartsight import Video, VideoError
from smartsight.base.control import Control
from smartsight.media.packets import stamp_of
from smartsight.media.reader import open_reader

PLAYABLE = [variant.name for variant in video_variants.variants()]
REFUSED = {
    "audio_only.mp4": "no video stream",
    "audio_with_cover.m4a": "no video stream",
    "empty.mp4": "empty",
    "text.mp4": "not a video",
    "truncated_no_moov.mp4": "truncated",
    "truncated_faststart.mp4": "truncated",
    "truncated_h264.mkv": "truncated",
    "truncated_vp9.webm": "truncated",
    "truncated_mjpeg.avi": "truncated",
    "truncated_h264.flv": "truncated",
    "truncated_wmv2.wmv": "truncated",
    "joined.ts": "clock starts again",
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


@pytest.mark.parametrize("name", PLAYABLE)
def test_a_scan_covers_the_video_with_true_times(corpus, name):
    times = np.array(corpus[1][name]["frame_times"])
    with open_reader(corpus[0] / name, Control(), None) as reader:
        seen = [(at, frame_number(reader.display.picture(f))) for at, f in reader.scan(0.2)]
    assert [at for at, _ in seen] == pytest.approx([times[n] for _, n in seen], abs=0.002)
    assert max(np.diff([0, *(at for at, _ in seen), times[-1]])) < 0.45


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    """Two minutes, so that the reader has to seek, where it reads a short file straight on."""
    folder = tmp_path_factory.mktemp("long")
    kinds = "h264.mp4 h264.mkv start_offset.ts no_duration_vp9.webm h264_bframes.avi h264.flv"
    kinds += " open_gop.mp4 mpeg2.ts mpeg4_bframes.avi fragmented.mp4"
    found = [v for v in video_variants.variants() if v.name in kinds.split()]
    for variant in found:
        longer = {**vars(variant), "rate": 10, "scene_ticks": 300}
        video_variants.write_video(folder / variant.name, video_variants.Variant(**longer))
    return [folder / variant.name for variant in found]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 1190), st.integers(1, 1300), st.integers(1, 40))
def test_any_range_of_a_long_file_gives_what_its_decoded_frames_would(
    long_files, start, span, count
):
    within = {"start_s": start / 10 + 0.013, "end_s": (start + span) / 10 + 0.013}
    wanted = Video(np.zeros((1200, 1, 1, 3), np.uint8), fps=10, **within).sample(count).times_s
    for path in long_files:
        frames = Video(path, **within).sample(count)
        assert frames.times_s == pytest.approx(wanted, abs=0.002), path.name
        numbers = [round(time_s * 10) % 256 for time_s in wanted]
        assert list(map(frame_number, frames.pixels)) == numbers, path.name


def test_packets_are_read_by_the_frames_and_not_by_the_file(long_files, monkeypatch):
    reads = []  # The timeline takes the timestamp of each packet that it reads.
    monkeypatch.setattr(
        "smartsight.media.packets.stamp_of", lambda packet: reads.append(1) or stamp_of(packet)
    )
    for path in long_files:
        reads.clear()
        Video(path).sample(2)
        assert 0 < len(reads) < 450, path.name  # of 1,200


def encode(frames, codec="libx264", container="mpegts", first=0, pix_fmt="yuv420p", **tags):
    with av.open(data := io.BytesIO(), "w", container) as output:
        size = {"width": frames[0].width, "height": frames[0].height}
        stream = output.add_stream(codec, 2, {"preset": "ultrafast"}, pix_fmt=pix_fmt, **size)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(frames, first):
            frame.pts, frame.time_base = number, Fraction(1, 2)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return data.getvalue()


def drawn(size, numbers):
    pictures = (video_variants.draw(size, (200, 30, 30), number) for number in numbers)
    return [av.VideoFrame.from_ndarray(picture) for picture in pictures]


def test_a_size_change_keeps_each_frames_shape():
    sizes = (160, 96), (320, 192), (48, 96)
    data = b"".join(encode(drawn(s, (2 * n, 2 * n + 1)), first=2 * n) for n, s in enumerate(sizes))
    pixels = Video(data).sample(6).pixels
    assert pixels.shape == (6, 96, 160, 3)
    assert list(map(frame_number, [*pixels[:4], *pixels[4:, :, 56:104]])) == list(range(6))
    assert not pixels[4:, :, :56].any()


def test_4k_is_whole_when_sampled_and_scaled_down_on_request():
    video = Video(encode(drawn((3840, 2160), [5, 6]), container="matroska"))
    assert video.sample(2).pixels.shape == (2, 2160, 3840, 3)
    small = video.sample(2, longest_side=1920).pixels
    assert (small.shape, list(map(frame_number, small))) == ((2, 1080, 1920, 3), [5, 6])


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_white_is_white(transfer, white):
    """The levels are those that ITU-R BT.2408 gives for a white card."""
    frame = av.VideoFrame(160, 96, "yuv420p10le")
    for plane, level in zip(frame.planes, (round(64 + 876 * white), 512, 512), strict=True):
        plane.update(np.full(plane.buffer_size // 2, level, np.uint16))
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    data = encode([frame], container="matroska", pix_fmt="yuv420p10le", **tags)
    assert Video(data).sample(1).pixels.min() > 240


def test_a_bare_stream_is_refused_with_the_remedy():
    with pytest.raises(VideoError, match="no timestamps; put it in an MP4"):
        Video(encode(drawn((160, 96), range(40)), container="h264")).sample(2)


FFMPEG_FLAGS = {
    "program.mpg": "-q:v 2",
    "dvd.vob": "-q:v 2 -bf 2",
    "theora.ogv": "-q:v 9",
    "prores.mov": "-c:v prores",
    "broadcast.mxf": "-q:v 2 -r 30000/1001",
    "phone.3gp": "-c:v mpeg4 -q:v 2",
    "sorenson.flv": "-q:v 2",
    "camcorder.m2ts": "-c:v libx264",
    "lossless.nut": "-c:v ffv1",
    "raw.y4m": "",
    "vp8.ivf": "-b:v 1M",
    "real.rm": "-c:v rv20 -q:v 2",
    "tape.dv": "-target ntsc-dv -aspect 16:9",
}


@needs_ffmpeg
@pytest.mark.parametrize("name", FFMPEG_FLAGS)
def test_other_containers_from_the_ffmpeg_command(corpus, tmp_path, name):
    command = ["ffmpeg", "-v", "error", "-i", corpus[0] / "h264.mp4", *FFMPEG_FLAGS[name].split()]
    subprocess.run([*command, tmp_path / name], check=True)
    frames = Video(tmp_path / name).sample(7)
    assert frames.duration_s == pytest.approx(6, abs=0.05)
    assert list(map(frame_number, frames.pixels)) == [round(t * 30) for t in frames.times_s]
    assert frames.times_s == pytest.approx((np.arange(7) + 0.5) * 6 / 7, abs=0.05)
