"""Subtitles, from a file or a stream inside the video. FFmpeg parses every format."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle

from smartsight.base.control import Control
from smartsight.base.files import read_text
from smartsight.errors import InputError
from smartsight.media.container import decoded

_TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[,.:](\d+))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-+>\s*{_TIME}(?!\S)")
_BROKEN_TIMING = re.compile(r"\s*\S*\d:\S*\s*-+>|\s*\S*\s*-->\s*\d+:")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)?\s+([^<>]+)>")
# Only tags that the formats define, so that "x<y and y>z" stays as it was said.
_MARKUP = re.compile(
    r"</?(?:[ibusv]|c|ruby|rt)(?:\.[^\s<>]+)?>|</?(?:font|span|lang)\b[^<>]*>|<[\d:]+\.\d+>"
    r"|\{\\[^{}]*\}",
    re.IGNORECASE,
)
_ASS_DRAWING = re.compile(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_AS_WRITTEN = "subrip", "srt", "webvtt", "text"  # their decoders drop names and unknown tags
_TEXT_CODECS = *_AS_WRITTEN, "mov_text", "ass", "ssa"
_HOUR_S = 3600

_Timed = tuple[float, float, str]


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str


class Track(NamedTuple):
    cues: list[Cue]
    is_forced: bool  # it has only signs and foreign lines


def read_subtitles(path: Path) -> list[Cue]:
    """SRT, WebVTT, ASS, SSA or SBV, told apart by their content."""
    text = read_text(path).replace("\0", "")  # FFmpeg would take a NUL for the end of the file.
    if not text.strip():
        return []
    form = None
    if text.lstrip().startswith("WEBVTT"):
        form, text = "webvtt", _whole_cues(_standard_times(path, text))
    elif not text.lstrip().startswith("[") and re.search(r"-->|\d\s*->", text):
        form, text = "srt", _standard_times(path, text)
    try:
        with av.open(
            io.BytesIO(text.lstrip().encode()),
            "r",
            form,
            container_options={"format_whitelist": "srt,webvtt,ass,subviewer"},
        ) as container:
            cues = _cues(timed for packet in container.demux() for timed in _timed(packet, 0))
    except av.FFmpegError:
        raise InputError(f"{path}: these are not SRT, WebVTT, ASS or SBV subtitles.") from None
    return cues


def embedded_tracks(container: InputContainer, origin_s: float, control: Control) -> list[Track]:
    """The text streams, the default one first. Subtitles that are pictures are not read."""
    streams = [
        stream
        for stream in container.streams.subtitles
        if stream.codec_context and stream.codec_context.name in _TEXT_CODECS
    ]
    streams.sort(key=lambda stream: not stream.disposition & Disposition.default)
    timed: dict[int, list[_Timed]] = {stream.index: [] for stream in streams}
    for packet in container.demux(tuple(streams)) if streams else ():
        control.raise_if_stopped()
        timed[packet.stream_index] += _timed(packet, origin_s)
    return [
        Track(_cues(timed[stream.index]), bool(stream.disposition & Disposition.forced))
        for stream in streams
    ]


def is_telemetry(cues: list[Cue]) -> bool:
    """Drones and dashboard cameras save their instruments as subtitles: one form, many numbers."""
    forms = Counter(_NUMBER.sub("\0", cue.text) for cue in cues)
    readings = sum(count for form, count in forms.items() if count > 2 and _is_reading(form))
    # Losing speech is worse than indexing readings, so nearly every cue has to be one.
    return readings > 0.9 * len(cues)


def on_video_clock(cues: list[Cue], duration_s: float) -> list[Cue]:
    """Editors' timelines start at a whole hour, such as 01:00:00, and their subtitles do too."""
    if cues and cues[-1].start_s >= duration_s:
        shift_s = cues[0].start_s // _HOUR_S * _HOUR_S
        cues = [Cue(cue.start_s - shift_s, cue.end_s - shift_s, cue.text) for cue in cues]
    return [cue for cue in cues if cue.start_s < duration_s]


def _is_reading(form: str) -> bool:
    """A sentence with numbers in it is still mostly plain words."""
    pieces = form.split()
    return form.count("\0") >= 4 and sum(map(str.isalpha, pieces)) < len(pieces) / 2


def _standard_times(path: Path, text: str) -> str:
    """FFmpeg passes over a timing that is not in the standard form, and says nothing."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if match := _TIMING.match(line):
            lines[index] = f"{_clock(*match.groups()[:4])} --> {_clock(*match.groups()[4:])}"
        elif _BROKEN_TIMING.match(line):
            raise InputError(f"{path}, line {index + 1}: expected a time such as 00:01:02,500.")
    return "\n".join(line.strip() for line in lines)


def _clock(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> str:
    return f"{hours or 0:0>2}:{minutes:0>2}:{seconds:0>2}.{(fraction or '')[:3]:0<3}"


def _whole_cues(text: str) -> str:
    """FFmpeg ends a WebVTT file at a stray or missing blank line, so those are mended."""
    if "\n" not in text.strip().replace("\n\n", ""):  # a blank line follows every line
        text = text.replace("\n\n", "\n")
    cues: list[list[str]] = []
    for block in re.split(r"\n\n+", text.strip()):
        lines = block.split("\n")
        if len(lines) > 1 and _TIMING.match(lines[1]):
            del lines[0]  # the cue's name
        in_cue = bool(cues) and not _NOT_A_CUE.match(block)
        for line in lines:
            if _TIMING.match(line):
                cues.append([line])
                in_cue = True
            elif in_cue:
                cues[-1].append(line)
    return "\n\n".join(["WEBVTT", *map("\n".join, cues)]) + "\n"


def _timed(packet: av.Packet[Any], origin_s: float) -> Iterator[_Timed]:
    if packet.stream is None or packet.pts is None or not packet.time_base:
        return
    start_s = float(packet.pts * packet.time_base) - origin_s
    end_s = start_s + float((packet.duration or 0) * packet.time_base)
    if (codec := packet.stream.codec_context.name) in _AS_WRITTEN:
        yield start_s, end_s, bytes(packet).decode(errors="replace")
        return
    for event in decoded(packet):
        if isinstance(event, AssSubtitle):
            fields = event.ass.decode(errors="replace").split(",", 8)
            text = fields[-1]
            if codec in ("ass", "ssa") and len(fields) == 9:
                text = re.sub(r"\{[^{}]*\}", "", _ASS_DRAWING.sub("", text))
                text = f"{fields[3]}: {text}" if fields[3] and text.strip() else text
            yield start_s, end_s, re.sub(r"\\[Nn]", "\n", text).replace("\\h", " ")


def _plain_lines(text: str) -> list[str]:
    text = re.sub(r"<br\s*/?>", "\n", _VOICE.sub(r"\1: ", text), flags=re.IGNORECASE)
    lines = (" ".join(html.unescape(_MARKUP.sub("", line)).split()) for line in text.splitlines())
    return list(filter(None, lines))


def _cues(timed: Iterable[_Timed]) -> list[Cue]:
    """Rolling captions repeat the line before, which counts once."""
    cues: list[Cue] = []
    before: list[str] = []
    before_end_s = 0.0
    for start_s, end_s, text in sorted(timed, key=lambda cue: cue[0]):
        lines = _plain_lines(text)
        repeats = start_s - before_end_s < 0.05 and lines[:1] == before[-1:]
        if new := lines[1:] if repeats else lines:
            cues.append(Cue(start_s, max(start_s, end_s), " ".join(new)))
        elif cues and lines:
            cues[-1] = cues[-1]._replace(end_s=max(cues[-1].end_s, end_s))
        before, before_end_s = lines, end_s
    return cues
