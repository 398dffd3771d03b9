"""Synthesise small, ordinary video files whose right answer is machine-checkable.

As displayed, each picture is one flat scene colour with a white marker in the
top-left corner and, along the bottom edge, the frame number as eight black or
white cells (most significant bit first). `build` returns what each
file should decode to, or that it should be refused.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.reformatter import Colorspace
from av.video.stream import VideoStream
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Picture = NDArray[np.uint8]

COLOURS: tuple[Colour, ...] = (
    (200, 30, 30),
    (30, 170, 30),
    (30, 30, 200),
    (210, 200, 30),
)
GREYS: tuple[Colour, ...] = ((40,) * 3, (90,) * 3, (140,) * 3, (190,) * 3)
NEVER_SHOWN: Colour = (200, 30, 200)  # cover art and trimmed-away frames
CODE_BITS = 8
AUDIO_RATE = 48_000
MAX_BYTES = 150_000

# One thread each, and no keyframe placed at scene changes, so that seeking has
# to decode across them.
ENCODER_OPTIONS: dict[str, dict[str, str]] = {
    "libx264": {"preset": "veryfast", "crf": "18", "sc_threshold": "0"},
    "libx265": {
        "preset": "ultrafast",
        "crf": "18",
        "x265-params": "log-level=none:pools=none:frame-threads=1:scenecut=0",
    },
    "libvpx": {"deadline": "realtime", "cpu-used": "8", "b": "150k"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "20", "b": "0"},
    "libsvtav1": {"preset": "11", "crf": "20", "svtav1-params": "lp=1"},
    "mpeg4": {"bf": "2", "qmax": "4"},
}


@dataclass(frozen=True)
class Variant:
    """One playable file. Sizes are as displayed; times are in 1/rate s ticks."""

    name: str
    container: str = "mp4"
    codec: str = "libx264"
    pix_fmt: str = "yuv420p"
    size: tuple[int, int] = (160, 96)
    rate: int = 30
    scene_ticks: int = 45
    frame_ticks: tuple[int, ...] = (1, 1, 1, 1)  # length of a frame, per scene
    colours: tuple[Colour, ...] = COLOURS
    start: int = 0  # timestamp of the first shown frame
    cut_head: int = 0  # frames stored but hidden by the edit list
    cut_tail: int = 0
    clockwise: int = 0  # degrees by which a player must turn the stored picture
    mirrored: bool = False  # and then it must flip it from left to right
    pixel_aspect: Fraction = Fraction(1)
    bt709: bool = False
    audio_seconds: int = 0
    title: str = ""
    muxer_options: dict[str, str] = field(default_factory=dict)
    encoder_options: dict[str, str] = field(default_factory=dict)

    @property
    def ticks(self) -> int:
        return self.scene_ticks * len(self.frame_ticks)

    def frames(self) -> Iterator[tuple[int, int, Colour]]:
        """Yield start tick, length in ticks and colour of each shown frame."""
        for scene, step in enumerate(self.frame_ticks):
            begin = scene * self.scene_ticks
            for tick in range(begin, begin + self.scene_ticks, step):
                yield tick, step, self.colours[scene]


def variants() -> list[Variant]:
    base = Variant("h264.mp4", muxer_options={"movflags": "+faststart"})
    hevc = Variant("hevc.mp4", codec="libx265")
    webm = Variant("vp9.webm", "webm", "libvpx-vp9")
    live = replace(webm, muxer_options={"live": "1"})
    mjpeg = Variant("mjpeg.avi", "avi", "mjpeg", "yuvj420p", rate=10, scene_ticks=15)
    portrait = replace(base, size=(96, 160))
    short = replace(base, scene_ticks=1)
    found = [
        base,
        Variant("moov_at_end.mp4"),
        Variant(
            "fragmented.mp4",
            muxer_options={"movflags": "frag_keyframe+empty_moov+default_base_moof"},
        ),
        Variant("with_audio.mp4", audio_seconds=6),
        Variant("bt709.mp4", bt709=True),
        hevc,
        replace(hevc, name="hevc_10bit.mp4", pix_fmt="yuv420p10le"),
        webm,
        replace(live, name="no_duration_vp9.webm"),
        replace(live, name="no_duration_vp8.webm", codec="libvpx", audio_seconds=6),
        Variant("av1.mp4", codec="libsvtav1"),
        Variant("h264.mkv", "matroska"),
        mjpeg,
        Variant("mpeg4_bframes.avi", "avi", "mpeg4"),
        Variant("start_offset.ts", "mpegts", start=3000),
        Variant("animated.gif", "gif", "gif", "pal8", rate=10, scene_ticks=15),
        replace(portrait, name="rotate_90.mp4", clockwise=90),
        replace(base, name="rotate_180.mp4", clockwise=180),
        replace(portrait, name="rotate_270.mp4", clockwise=270),
        Variant("non_square_pixels.mp4", size=(192, 96), pixel_aspect=Fraction(4, 3)),
        replace(webm, name="odd_dimensions.webm", size=(161, 97)),
        Variant("width_not_mod_8.mp4", size=(214, 120)),  # like 854x480
        Variant(  # the second scene holds 72 of the 90 frames
            "vfr.mp4",
            rate=48,
            scene_ticks=72,
            frame_ticks=(12, 1, 12, 12),
            encoder_options={"bf": "0"},
        ),
        Variant("audio_longer.mp4", audio_seconds=10),
        Variant("audio_longer.mkv", "matroska", audio_seconds=10),
        Variant("cover_art_first.mp4"),
        Variant("edit_list_head.mp4", cut_head=40),
        Variant("edit_list_both_ends.mp4", cut_head=40, cut_tail=40),
        Variant("grayscale.mp4", pix_fmt="gray", colours=GREYS),
        replace(short, name="three_frames.mp4", frame_ticks=(1, 1, 1)),
        replace(short, name="one_frame.mp4", frame_ticks=(1,)),
        replace(mjpeg, name="latin1_title.avi", title="Vacances ete"),
        Variant("UPPER_CASE.MOV", "mov"),
        replace(webm, name="really_webm.mp4"),
        replace(base, name="mirrored.mp4", mirrored=True),
        replace(base, name="mirrored_180.mp4", clockwise=180, mirrored=True),
        replace(portrait, name="mirrored_90.mov", container="mov", clockwise=90, mirrored=True),
        replace(portrait, name="mirrored_270.mp4", clockwise=270, mirrored=True),
        Variant("h264_bframes.avi", "avi"),
        Variant("h264.flv", "flv"),
        Variant("wmv2.wmv", "asf", "wmv2", encoder_options={"qmax": "4"}),
        Variant("mpeg2.ts", "mpegts", "mpeg2video", encoder_options={"bf": "2", "qmax": "4"}),
        Variant("hevc.ts", "mpegts", "libx265"),
        Variant("clock_wraps.ts", "mpegts", start=2**33 // 3000 - 90),
        Variant("open_gop.mp4", encoder_options={"x264-params": "open-gop=1"}),
        Variant("open_gop.mkv", "matroska", encoder_options={"x264-params": "open-gop=1"}),
        Variant("intra_refresh.mp4", encoder_options={"intra-refresh": "1"}),
        Variant("one_keyframe.mkv", "matroska", encoder_options={"x264-params": "keyint=999"}),
        replace(base, name="mes vacances été 视频.mp4"),
    ]
    if os.name != "nt":  # Windows forbids colons in file names
        found.append(replace(base, name="2024-05-01T12:30:45.mp4"))
    return found


def draw(size: tuple[int, int], colour: Colour, number: int) -> Picture:
    width, height = size
    picture = np.full((height, width, 3), colour, np.uint8)
    picture[: height // 4, : width // 4] = 255
    cell = np.arange(width) * CODE_BITS // width
    bits = (number >> (CODE_BITS - 1 - cell)) & 1
    picture[height - height // 8 :] = (bits * 255)[:, None]
    return picture


def stored_frame(variant: Variant, colour: Colour, number: int) -> av.VideoFrame:
    """Draw a frame as the file stores it: squeezed, turned and converted."""
    width, height = variant.size
    picture = draw((int(width / variant.pixel_aspect), height), colour, number)
    picture = picture[:, ::-1] if variant.mirrored else picture
    picture = np.ascontiguousarray(np.rot90(picture, variant.clockwise // 90))
    if variant.pix_fmt == "pal8":
        palette = np.zeros((256, 4), np.uint8)  # ARGB
        palette[:, 0] = 255
        indices = np.zeros(picture.shape[:2], np.uint8)
        for index, entry in enumerate([(0, 0, 0), (255, 255, 255), *variant.colours]):
            palette[index, 1:] = entry
            indices[(picture == entry).all(axis=2)] = index
        return av.VideoFrame.from_ndarray(cast(Any, (indices, palette)), "pal8")
    full_range = variant.pix_fmt in ("gray", "yuvj420p")
    return av.VideoFrame.from_ndarray(picture, "rgb24").reformat(
        format=variant.pix_fmt,
        dst_colorspace=Colorspace.ITU709 if variant.bt709 else Colorspace.ITU601,
        dst_color_range="JPEG" if full_range else "MPEG",
        threads=1,
    )


def add_video(output: OutputContainer, variant: Variant) -> VideoStream:
    options = ENCODER_OPTIONS.get(variant.codec, {}) | variant.encoder_options
    stream = cast(VideoStream, output.add_stream(variant.codec, variant.rate, options))
    sample = stored_frame(variant, variant.colours[0], 0)
    context = stream.codec_context
    context.width, context.height = sample.width, sample.height
    context.pix_fmt = variant.pix_fmt
    context.time_base = Fraction(1, variant.rate)
    context.sample_aspect_ratio = variant.pixel_aspect
    context.color_range = sample.color_range
    context.gop_size = 60
    context.thread_count = 1
    if variant.bt709:
        context.colorspace = context.color_primaries = context.color_trc = 1
    if variant.clockwise or variant.mirrored:
        stream.set_display_rotation(-variant.clockwise, hflip=variant.mirrored)
    return stream


def add_audio(output: OutputContainer) -> AudioStream:
    codec = "libopus" if output.format.name == "webm" else "aac"
    stream = output.add_stream(codec, AUDIO_RATE, {"b": "16k"}, layout="mono")
    return cast(AudioStream, stream)


def write_silence(output: OutputContainer, stream: AudioStream, seconds: int) -> None:
    samples = np.zeros((1, seconds * AUDIO_RATE), np.float32)
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    frame.sample_rate, frame.pts = AUDIO_RATE, 0
    output.mux([*stream.encode(frame), *stream.encode(None)])


def write_video(path: Path, variant: Variant) -> None:
    head = [(tick, 1, NEVER_SHOWN) for tick in range(-variant.cut_head, 0)]
    tail = [(variant.ticks + n, 1, NEVER_SHOWN) for n in range(variant.cut_tail)]
    timeline = [*head, *variant.frames(), *tail]
    lengths = {variant.start + tick: length for tick, length, _ in timeline}
    with av.open(
        str(path), "w", variant.container, container_options=variant.muxer_options
    ) as output:
        if variant.title:
            output.metadata["title"] = variant.title
        video = add_video(output, variant)
        audio = add_audio(output) if variant.audio_seconds else None
        packets = []
        for number, (tick, _, colour) in enumerate(timeline, -variant.cut_head):
            frame = stored_frame(variant, colour, number % 2**CODE_BITS)
            frame.pts = variant.start + tick
            frame.time_base = Fraction(1, variant.rate)
            packets += video.encode(frame)
        for packet in [*packets, *video.encode(None)]:
            assert packet.pts is not None
            packet.duration = lengths[packet.pts]
            output.mux(packet)
        if audio is not None:
            write_silence(output, audio, variant.audio_seconds)


def box(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(body), kind) + body


def find_box(data: bytes | bytearray, *kinds: bytes) -> tuple[int, int]:
    """Return where the body of a nested MP4 box starts and ends."""
    start, end = 0, len(data)
    for wanted in kinds:
        while True:
            size, kind = struct.unpack_from(">I4s", data, start)
            if kind == wanted:
                start, end = start + 8, start + size
                break
            start += size
    return start, end


def add_cover_art(path: Path) -> None:
    """Put a cover ahead of the tracks of an MP4 whose moov box comes last."""
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 64, "rgb24"
    frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), NEVER_SHOWN, np.uint8))
    png = b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
    cover = box(b"covr", box(b"data", struct.pack(">II", 14, 0) + png))
    handler = box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    tags = box(b"udta", box(b"meta", bytes(4) + handler + box(b"ilst", cover)))
    data = path.read_bytes()
    start, _ = find_box(data, b"moov")
    _, split = find_box(data, b"moov", b"mvhd")
    old_tags, _ = find_box(data, b"moov", b"udta")
    moov = box(b"moov", data[start:split] + tags + data[split : old_tags - 8])
    path.write_bytes(data[: start - 8] + moov)


def shorten_edit_list(path: Path, seconds: Fraction) -> None:
    """Hide the end of a one-track MP4 without touching its samples."""
    data = bytearray(path.read_bytes())
    header, _ = find_box(data, b"moov", b"mvhd")
    track, _ = find_box(data, b"moov", b"trak", b"tkhd")
    edits, _ = find_box(data, b"moov", b"trak", b"edts", b"elst")
    (timescale,) = struct.unpack_from(">I", data, header + 12)
    for duration_at in (header + 16, track + 20, edits + 8):
        struct.pack_into(">I", data, duration_at, int(seconds * timescale))
    path.write_bytes(data)


def write_bad_files(folder: Path) -> dict[str, str]:
    """Write the files that should be refused; return the reason for each."""
    for name in ("audio_only.mp4", "audio_with_cover.m4a"):
        with av.open(str(folder / name), "w", "mp4") as output:
            write_silence(output, add_audio(output), 6)
    add_cover_art(folder / "audio_with_cover.m4a")

    def first_half(name: str) -> bytes:
        data = (folder / name).read_bytes()
        return data[: sum(find_box(data, b"mdat")) // 2]

    hls = (
        b"#EXTM3U\n#EXT-X-VERSION:3\n#EXT-X-TARGETDURATION:6\n"
        b"#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:6.0,\nstart_offset.ts\n#EXT-X-ENDLIST\n"
    )
    concat = b"ffconcat version 1.0\nfile h264.mp4\nduration 6\n"
    files = {
        "empty.mp4": (b"", "empty"),
        "text.mp4": (b"This is a note, not a video.\n" * 20, "not_media"),
        "truncated_no_moov.mp4": (first_half("moov_at_end.mp4"), "truncated"),
        "truncated_faststart.mp4": (first_half("h264.mp4"), "truncated"),
        **{
            f"truncated_{name}": ((folder / name).read_bytes()[:-900], "truncated")
            for name in ("h264.mkv", "vp9.webm", "mjpeg.avi", "h264.flv", "wmv2.wmv")
        },
        "joined.ts": ((folder / "start_offset.ts").read_bytes() * 2, "joined"),
        "playlist_hls.mp4": (hls, "playlist"),
        "playlist_concat.mp4": (concat, "playlist"),
    }
    reasons = {"audio_only.mp4": "no_video", "audio_with_cover.m4a": "no_video"}
    for name, (content, reason) in files.items():
        (folder / name).write_bytes(content)
        reasons[name] = reason
    return reasons


def describe(variant: Variant) -> dict[str, object]:
    """State the right answer; times are seconds from the first shown frame."""
    length = variant.scene_ticks / variant.rate
    return {
        "duration": variant.ticks / variant.rate,
        "width": variant.size[0],
        "height": variant.size[1],
        "scenes": [
            {"start": n * length, "end": (n + 1) * length, "rgb": variant.colours[n]}
            for n in range(len(variant.frame_ticks))
        ],
        "frame_times": [round(t / variant.rate, 6) for t, _, _ in variant.frames()],
    }


def build(folder: Path) -> dict[str, dict[str, object]]:
    """Write the corpus into folder; return the right answer for each file."""
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder is chatty
    folder = folder.resolve()  # FFmpeg reads "a:b" as a URL unless it is absolute
    folder.mkdir(parents=True, exist_ok=True)
    expected = {}
    for variant in variants():
        path = folder / variant.name
        write_video(path, variant)
        if variant.cut_tail:
            shorten_edit_list(path, Fraction(variant.ticks, variant.rate))
        expected[variant.name] = describe(variant)
    add_cover_art(folder / "cover_art_first.mp4")
    legacy = folder / "latin1_title.avi"  # old Windows tools did not write UTF-8
    legacy.write_bytes(legacy.read_bytes().replace(b"ces ete", b"ces \xe9t\xe9", 1))
    for name, reason in write_bad_files(folder).items():
        expected[name] = {"error": reason}
    for name in expected:
        if (folder / name).stat().st_size >= MAX_BYTES:
            raise RuntimeError(f"{name} is not under {MAX_BYTES} bytes")
    return expected
