"""Subtitles, from a file beside the video or a stream inside it."""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle

from smartsight.control import Control
from smartsight.errors import InputError
from smartsight.jsonl import numbered_lines
from smartsight.video.catalog import VIDEO_SUFFIXES
from smartsight.video.container import decoded

_TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[,.:](\d+))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-+>\s*{_TIME}(?!\S)")
_BROKEN_TIMING = re.compile(r"\s*\S*\d:\S*\s*-+>|\s*\S*\s*-->\s*\d+:")
_MARKUP = re.compile(r"</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\}")
_LANGUAGE = re.compile(r"(.+?)\.([a-z]{2,3})(?:[-_][a-z\d]+)?(?:\.(sdh|cc|hi|forced))?")
_TEXT_CODECS = "subrip", "srt", "webvtt", "mov_text", "ass", "ssa", "text"


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str


class Sidecars:
    """Finds `clip.srt`, `clip.mp4.vtt` or `clip.en.srt`, listing each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[tuple[int, str]]]] = {}

    def of(self, video: Path) -> Path | None:
        """One without a language comes first, then English."""
        if video.parent not in self._folders:
            self._folders[video.parent] = _by_video_name(os.listdir(video.parent))  # noqa: PTH208
        named = self._folders[video.parent]
        found = named[video.name.lower()] + named[video.stem.lower()]
        return video.with_name(min(found)[1]) if found else None


def read_subtitles(path: Path) -> list[Cue]:
    """SRT or WebVTT. A cue runs to the next one, so that stray blank lines change nothing."""
    timed: list[tuple[float, float, list[str]]] = []
    lines = [(number, line.strip()) for number, line in numbered_lines(path)]
    is_vtt = bool(lines) and lines[0][1].startswith("WEBVTT")
    previous, opens_block, in_cue = 0, False, False
    for number, line in lines:
        if match := _TIMING.match(line):
            # The line before can be this cue's number or name.
            label = timed[-1][2][-1:] if timed and in_cue else []
            if label and (
                label[0].isdigit() or (is_vtt and opens_block and previous == number - 1)
            ):
                timed[-1][2].pop()
            timed.append((_seconds(*match.groups()[:4]), _seconds(*match.groups()[4:]), []))
            in_cue = True
        elif _BROKEN_TIMING.match(line):
            raise InputError(f"{path}, line {number}: expected a time such as 00:01:02,500.")
        elif is_vtt and number > previous + 1 and re.match(r"(NOTE|STYLE|REGION)\b", line):
            in_cue = False
        elif in_cue:
            timed[-1][2].append(line)
        previous, opens_block = number, number > previous + 1
    if lines and not timed and not is_vtt:
        raise InputError(f"{path}, line {lines[0][0]}: these are not SRT or WebVTT subtitles.")
    return _cues(timed)


def embedded_subtitles(container: InputContainer, origin_s: float, control: Control) -> list[Cue]:
    """Of the default text stream. Subtitles that are pictures, as on a DVD, are not read."""
    streams = [
        stream
        for stream in container.streams.subtitles
        if stream.codec_context and stream.codec_context.name in _TEXT_CODECS
    ]
    if not streams:
        return []
    stream = max(
        streams,
        key=lambda s: (
            not s.disposition & Disposition.forced,
            bool(s.disposition & Disposition.default),
        ),
    )

    def timed() -> Iterator[tuple[float, float, list[str]]]:
        for packet in container.demux(stream):
            control.raise_if_stopped()
            if packet.pts is not None and packet.time_base:
                start_s = float(packet.pts * packet.time_base) - origin_s
                texts = (own.dialogue for own in decoded(packet) if isinstance(own, AssSubtitle))
                lines = b"\n".join(texts).decode(errors="replace").splitlines()
                yield start_s, start_s + float((packet.duration or 0) * packet.time_base), lines

    return _cues(timed())


def _cues(timed: Iterable[tuple[float, float, list[str]]]) -> list[Cue]:
    """Rolling captions repeat the line before, which counts once."""
    cues: list[Cue] = []
    before: list[str] = []
    before_end_s = 0.0
    for start_s, end_s, marked_up in sorted(timed, key=lambda cue: cue[0]):
        plain = (" ".join(html.unescape(_MARKUP.sub("", line)).split()) for line in marked_up)
        lines = list(filter(None, plain))
        repeats = start_s - before_end_s < 0.05 and lines[:1] == before[-1:]
        if new := lines[1:] if repeats else lines:
            cues.append(Cue(start_s, max(start_s, end_s), " ".join(new)))
        elif cues and lines:
            cues[-1] = cues[-1]._replace(end_s=max(cues[-1].end_s, end_s))
        before, before_end_s = lines, end_s
    return cues


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _by_video_name(names: list[str]) -> dict[str, list[tuple[int, str]]]:
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    paths = map(Path, map(str.lower, names))
    videos = {own for p in paths if p.suffix in VIDEO_SUFFIXES for own in (p.stem, p.name)}
    for name in names:
        stem, _, ending = name.lower().rpartition(".")
        if ending in ("srt", "vtt"):
            found[stem].append((0, name))
            if (match := _LANGUAGE.fullmatch(stem)) and stem not in videos:
                rank = 3 if match[3] == "forced" else 1 if match[2] in ("en", "eng") else 2
                found[match[1]].append((rank, name))
    return found
