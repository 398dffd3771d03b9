"""Cuts, subtitles and speech."""

import subprocess
from itertools import pairwise
from shutil import which

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import clips
from helpers.colours import write_colours
from smartsight import InputError
from smartsight.base.control import Control
from smartsight.media.sidecars import Sidecars
from smartsight.media.subtitle_files import choose_sidecar
from smartsight.media.subtitles import Cue, read_subtitles
from smartsight.models.auxiliary import IndexModels
from smartsight.options import IndexOptions
from smartsight.timeline import cuts, terms
from smartsight.timeline.segments import split

needs_ffmpeg = pytest.mark.skipif(not which("ffmpeg"), reason="needs the ffmpeg command")
SRT = """1
00:00:01,000 --> 00:00:02,500
<i>Café &amp; tea</i>
{\\an8}at 3 < 4

2
00:00:04,000 --> 00:00:05,000
42
"""
VTT = """WEBVTT
Kind: captions

NOTE not a cue

first
00:01.000 --> 00:02.500 align:start
<c.loud>Café &amp; tea
at <00:02.000>3 &lt; 4

NOTE nor this
or this

second
00:04.000 --> 00:05.000
42
"""
CUES = [Cue(1, 2.5, "Café & tea at 3 < 4"), Cue(4, 5, "42")]


def segments(path, **options):
    sidecar, _ = choose_sidecar(path, Sidecars().of(path))
    options = IndexOptions(**options)
    found = split(path, sidecar, options, IndexModels(options), Control())
    return [(segment.start_s, segment.end_s, segment.text) for segment, _ in found]


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def test_a_video_is_split_at_its_cuts_and_at_the_longest_length(tmp_path):
    path = clips.write(tmp_path / "a.avi", clips.scenes((6, 18, 5)))
    assert segments(path) == [(0, 3, ""), (3, 12, ""), (12, 14.5, "")]
    assert [segment[:2] for segment in segments(path, max_segment_s=6)][1:3] == [
        (3, 7.5),
        (7.5, 12),
    ]


def test_motion_is_not_a_cut(ball_clip):
    assert segments(ball_clip) == [(0, 4, "")]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=12), st.floats(1, 30))
def test_shots_partition_the_video(lengths, longest_s):
    frames = clips.scenes(lengths, (28, 28))
    looks = ((number / 2, frame) for number, frame in enumerate(frames))
    shots = list(cuts.shots(looks, len(frames) / 2, longest_s))
    assert (shots[0].start_s, shots[-1].end_s) == (0, len(frames) / 2)
    assert all(one.end_s == following.start_s for one, following in pairwise(shots))
    assert all(0 < s.end_s - s.start_s <= longest_s + 1e-9 and s.pictures for s in shots)


def test_a_long_video_is_not_kept_in_memory():
    read, picture = [], np.zeros((8, 8, 3), np.uint8)
    looks = (read.append(number) or (number, picture) for number in range(600))
    assert max(read[-1] - shot.start_s for shot in cuts.shots(looks, 600, 20)) < 50


SAVED_AS = {
    "clean": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n\n", "\n \n\n") + "\n\n").encode(),
    "doubled line ends": lambda text: text.replace("\n", "\r\r\n").encode(),
    "Mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "short times": lambda text: text.replace(",000", "").replace(",500", ".5").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    "text", [SRT, SRT.replace("\n", "\n\n"), VTT], ids=["srt", "spaced", "vtt"]
)
def test_subtitles_read_the_same_however_they_were_saved(tmp_path, text, saved_as):
    (path := tmp_path / "a.srt").write_bytes(SAVED_AS[saved_as](text))
    assert read_subtitles(path) == CUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SRT.replace("00:00:04,000", "00:00:x4").encode(), "line 7: expected a time"),
        (VTT.replace("00:04.000", "00:x4").encode(), "line 15: expected a time"),
        (b"\nJust a note.", "these are not SRT"),
    ],
)
def test_bad_subtitles_give_the_line(tmp_path, content, cause):
    (path := tmp_path / "a.srt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_subtitles(path)


def cue(text, start="00:00:01,000", end="00:00:03,000"):
    return f"1\n{start} --> {end}\n{text}\n\n"


ASS = """[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:01.00,0:00:03.00,Default,Ann,0,0,0,,{\\i1}Hot{a note},\\Nso wait\\hhere
Dialogue: 0,0:00:04.00,0:00:05.00,Default,,0,0,0,,{\\p1}m 0 0 l 100 0{\\p0}
"""


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (cue("if x<y and y>z, or a<b and b>c"), ["if x<y and y>z, or a<b and b>c"]),
        (cue('<font color="red">use List<String></font>'), ["use List<String>"]),
        (cue("The code is\n4821") + cue("1987", "00:00:04,000"), ["The code is 4821", "1987"]),
        (
            "WEBVTT\n\n00:01.000 --> 00:03.000\nIt is\n4821\n\n00:03.000 --> 00:04.000\n7",
            ["It is 4821", "7"],
        ),
        (
            "WEBVTT\n\nab/7-0\n00:01.000 --> 00:03.000\n<v Mara Quill>Hello.</v>",
            ["Mara Quill: Hello."],
        ),
        (
            "WEBVTT\n00:01.000 --> 00:03.000\n \none\nmore\n00:04,000 --> 00:05,000\ntwo",
            ["one more", "two"],
        ),
        ("0:00:01.000,0:00:03.000\nThe kiln\nis hot\n", ["The kiln is hot"]),
        (ASS, ["Ann: Hot, so wait here"]),
    ],
)
def test_subtitles_keep_all_that_is_said(tmp_path, content, texts):
    (path := tmp_path / "a.srt").write_text(content, "utf-8")
    assert [found.text for found in read_subtitles(path)] == texts


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Le café est prêt", "cp1252"),
        ("The kiln is hot. It\u2019s ready", "cp1252"),
        ("今天天气很好", "gbk"),
        ("今日はいい天気ですね", "shift_jis"),
        ("Привет, как дела?", "cp1251"),
    ],
)
def test_legacy_encodings_are_read(tmp_path, text, encoding):
    (path := tmp_path / "a.srt").write_bytes(cue(text).encode(encoding))
    assert read_subtitles(path) == [Cue(1, 3, text)]


@pytest.mark.parametrize("hour", ["01", "10"])
def test_cues_timed_from_an_editors_first_hour_are_moved_to_the_video(tmp_path, hour):
    video = write_colours(tmp_path / "a.avi", red=3, green=4)
    video.with_suffix(".srt").write_text(cue("Hot", f"{hour}:00:04,000", f"{hour}:00:05,000"))
    assert segments(video) == [(0, 3, ""), (3, 7, "Hot")]


def test_telemetry_gives_way_to_speech(tmp_path):
    video = write_colours(tmp_path / "a.avi", red=4)
    form = "HOME(1.5,2.5) GPS(1.{0},2.{0},19) ISO:100"
    readings = (cue(form.format(n), f"00:00:0{n},000", f"00:00:0{n + 1},000") for n in range(4))
    video.with_suffix(".SRT").write_text("".join(readings))
    assert segments(video) == [(0, 4, "")]
    video.with_suffix(".en.srt").write_text(cue("Take off"))
    assert segments(video) == [(0, 4, "Take off")]


@needs_ffmpeg
def test_forced_subtitles_do_not_displace_the_full_ones(tmp_path):
    source = write_colours(tmp_path / "source.avi", red=9)
    (full := tmp_path / "full.srt").write_text(
        "".join(cue(f"Line {n}.", f"00:00:0{n},000", f"00:00:0{n},500") for n in range(4))
    )
    (signs := tmp_path / "a.en.forced.srt").write_text(cue("SIGN"))
    streams = "-map", 0, "-map", 1, "-map", 2, "-disposition:s:0", "default"
    ffmpeg("-i", source, "-i", signs, "-i", full, *streams, video := tmp_path / "a.mkv")
    assert segments(video) == [(0, 9, "Line 0.\nLine 1.\nLine 2.\nLine 3.")]


def test_rolling_captions_say_each_line_once(tmp_path):
    cues = "00:00.0 --> 00:02.0\none\n\n00:02.0 --> 00:04.0\none\ntwo\n\n00:04.0 --> 00:05.0\ntwo\n"
    (path := tmp_path / "a.vtt").write_text(f"WEBVTT\n\n{cues}")
    assert read_subtitles(path) == [Cue(0, 2, "one"), Cue(2, 5, "two")]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ("a.de.srt a.en-US.vtt a.SRT", "a.SRT"),
        ("a.de.srt a.en-US.vtt", "a.en-US.vtt"),
        ("a.en.forced.srt a.en.srt", "a.en.srt"),
        ("a.one.srt a.one.mp4", None),
        ("a.mp4.srt", "a.mp4.srt"),
        ("a.English.srt a.Deutsch.srt", "a.English.srt"),
        ("a.transcript.vtt", "a.transcript.vtt"),
        ("a.zh-Hans-CN.srt", "a.zh-Hans-CN.srt"),
        ("a.es-419.ass", "a.es-419.ass"),
        ("a_en.sbv", "a_en.sbv"),
        ("a.en.forced.srt a.de.srt", "a.de.srt"),
        ("a_and_b.srt", None),
        ("a.b.mp4 a.b.en.srt", None),
        ("a.part2.srt ab.srt a.txt", None),
    ],
)
def test_which_subtitle_file_goes_with_a_video(tmp_path, names, chosen):
    for name in names.split():
        (tmp_path / name).touch()
    assert Sidecars().of(tmp_path / "a.mp4")[:1] == ([tmp_path / chosen] if chosen else [])


@needs_ffmpeg
@pytest.mark.parametrize("inside", ["a.mkv srt", "a.mkv ass", "a.mp4 mov_text", "a.webm webvtt"])
def test_subtitles_beside_or_inside_become_their_segments_text(tmp_path, inside):
    video = write_colours(tmp_path / "source.avi", red=3, green=4)
    video.with_suffix(".srt").write_text(SRT.replace(" < 4", " to 4."), "utf-8")
    name, codec = inside.split()
    ffmpeg("-i", video, "-i", video.with_suffix(".srt"), "-c:s", codec, tmp_path / name)
    wanted = [(0, 3, "Café & tea at 3 to 4."), (3, 7, "42")]
    assert segments(tmp_path / name) == segments(video) == wanted


def test_terms_ignore_endings_and_accents():
    assert terms.terms("cafes") <= terms.terms("A CAFÉ opened.")


def test_terms_split_unspaced_scripts():
    assert terms.terms("密码") <= terms.terms("无线密码是郁金香")


@needs_ffmpeg
@pytest.mark.slow
def test_speech_becomes_text_unless_turned_off_and_silence_does_not(tmp_path):
    """The speech starts after five minutes of silence, which Whisper never hears."""
    video, spoken = write_colours(tmp_path / "source.avi", red=301, green=4), tmp_path / "a.mp4"
    voice = "flite=text='The oven is very hot today':voice=slt,adelay=301200,apad=whole_dur=305"
    ffmpeg("-i", video, "-f", "lavfi", "-i", voice, spoken)
    assert segments(spoken, speech=False)[-1] == (301, 305, "")
    *_, (_, _, said) = segments(spoken, speech_model="openai/whisper-tiny")
    assert "very hot" in said
    ffmpeg("-i", video, "-f", "lavfi", "-i", "anullsrc", "-shortest", silent := tmp_path / "b.mp4")
    for path in (silent, video):
        assert segments(path, speech_model="openai/whisper-tiny") == segments(video)
