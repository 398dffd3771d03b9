"""A video file as segments: a shot each, with what is said in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smartsight.base.clock import clock
from smartsight.base.control import Control
from smartsight.errors import VideoError
from smartsight.media import Video
from smartsight.media.likeness import Picture
from smartsight.media.subtitles import Cue
from smartsight.models.auxiliary import IndexModels
from smartsight.options import IndexOptions
from smartsight.timeline import cuts
from smartsight.timeline.lines import as_sentences
from smartsight.timeline.screen import screen_text
from smartsight.timeline.transcript import transcript

PICTURE_SIDE = 400  # a wide frame keeps the 224 rows that the encoder sees
_LEAST_OVERLAP_S = 0.5


@dataclass(frozen=True)
class Segment:
    file_path: str
    start_s: float
    end_s: float
    text: str = ""  # subtitles or speech
    digest: str = ""  # of the file's content when it was read
    stamp: str = ""  # from `Video.stamp`; while it matches, the file need not be hashed again
    screen: str = ""  # the rows of text on screen

    @property
    def all_text(self) -> str:
        return f"{self.text}\n{self.screen}".strip()

    def lines(self) -> list[str]:
        """Its sentences of speech, and then its rows of screen text."""
        said = (Cue(self.start_s, self.end_s, line) for line in self.text.splitlines())
        return [cue.text for cue in as_sentences(said)] + self.screen.splitlines()

    @property
    def times(self) -> str:
        return f"{clock(self.start_s)} to {clock(self.end_s)}"

    @property
    def label(self) -> str:
        return f"{Path(self.file_path).name}, {self.times}"

    def citation(self) -> dict[str, Any]:
        return {"file_path": self.file_path, "start_s": self.start_s, "end_s": self.end_s}

    def video(self) -> Video:
        """Return this range of the video. Raise `VideoError` if the file has moved or changed."""
        whole = Video(Path(self.file_path))
        if not Path(self.file_path).exists():
            raise VideoError(
                f"The video {self.file_path!r} has moved or is gone. Add its new folder to the "
                "library (library.add, or smartsight index): it is recognised by its content, and "
                "not embedded again."
            )
        is_unchanged = bool(self.stamp) and self.stamp == whole.stamp()
        if self.digest and not is_unchanged and whole.content_digest() != self.digest:
            raise VideoError(
                f"The video {self.file_path!r} has changed since it was indexed. Add it to the "
                "library again (library.add, or smartsight index)."
            )
        return whole.within(self.start_s, self.end_s)


def split(
    path: Path, subtitles: Path | None, options: IndexOptions, models: IndexModels, control: Control
) -> Iterator[tuple[Segment, list[Picture]]]:
    """Yield each segment with a few of its frames. Progress is in seconds of the video."""
    video = Video(path)
    stamp = video.stamp()
    digest = video.content_digest()
    duration_s = video.extent(control).duration_s
    cues = transcript(video, subtitles, options, models.auxiliary, control.silent())
    said = _Said(list(as_sentences(cues)))  # so that no segment ends in the middle of a fact
    pictures = video.scan(cuts.STEP_S, control, PICTURE_SIDE)
    for shot in cuts.shots(pictures, duration_s, options.max_segment_s):
        control.checkpoint("scanning", int(shot.start_s), int(duration_s))
        start_s = round(shot.start_s, 6)
        end_s = round(shot.end_s, 6)
        text = said.between(start_s, end_s if shot.end_s < duration_s else np.inf)
        yield Segment(str(path), start_s, end_s, text, digest, stamp), shot.pictures


def with_screen_text(
    segments: Sequence[Segment], options: IndexOptions, models: IndexModels, control: Control
) -> list[Segment]:
    """The segments of one video, in order, with what is written on screen in each."""
    if not options.screen_text:
        return list(segments)
    spans_s = [(segment.start_s, segment.end_s) for segment in segments]
    reader = models.auxiliary.text_reader().result()
    shown = _Said(
        screen_text(Video(Path(segments[0].file_path)), spans_s, reader, control.silent())
    )
    return [replace(s, screen=shown.between(s.start_s, s.end_s)) for s in segments]


def meanings_of(
    segments: Sequence[Segment], models: IndexModels
) -> list[NDArray[np.float32] | None]:
    """The vectors of each segment's lines, or None if it has none."""
    lines = [segment.lines() for segment in segments]
    if not any(lines):
        return [None] * len(segments)
    vectors = models.sentence_encoder().meanings([line for some in lines for line in some])
    parts = np.split(vectors, np.cumsum([len(some) for some in lines])[:-1])
    return [part if len(part) else None for part in parts]


class _Said:
    def __init__(self, cues: Sequence[Cue]) -> None:
        self._cues = cues
        self._starts, self._ends = np.array([cue[:2] for cue in cues]).reshape(-1, 2).T

    def between(self, start_s: float, end_s: float) -> str:
        """A cue belongs where its middle is, and wherever else it lasts for a while."""
        middles = (self._starts + self._ends) / 2
        overlaps = np.minimum(self._ends, end_s) - np.maximum(self._starts, start_s)
        inside = ((start_s <= middles) & (middles < end_s)) | (overlaps >= _LEAST_OVERLAP_S)
        return "\n".join(self._cues[at].text for at in inside.nonzero()[0])
