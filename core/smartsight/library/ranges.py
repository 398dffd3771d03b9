"""Retrieved segments, joined into the ranges that the model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from smartsight.media import Video
from smartsight.media.subtitles import Cue
from smartsight.media.video import Words
from smartsight.timeline.segments import Segment

_LONGEST_RANGE_S = 60


@dataclass(frozen=True)
class Hit:
    id: str
    segment: Segment
    relevance: float  # from 0 to 1, by its frames or its text

    def metadata(self) -> dict[str, Any]:
        texts = {"text": self.segment.text, "screen": self.segment.screen}
        return {**self.segment.citation(), "relevance": self.relevance, **texts}


@dataclass(frozen=True)
class Range:
    """Retrieved segments that follow one another in a video."""

    hits: tuple[Hit, ...]

    @property
    def relevance(self) -> float:
        return max(hit.relevance for hit in self.hits)

    @property
    def segment(self) -> Segment:
        text, screen = ("\n".join(cue.text for cue in cues or ()) for cues in self._words())
        end_s = max(hit.segment.end_s for hit in self.hits)
        return replace(self.hits[0].segment, end_s=end_s, text=text, screen=screen)

    def video(self) -> Video:
        """With the words that the library has, so that the engine does not read them again."""
        return self.segment.video().with_words(self._words())

    def _words(self) -> Words:
        segments = [hit.segment for hit in self.hits]
        speech = [cue for segment in segments for cue in _spread_over(segment)]
        screen = [Cue(s.start_s, s.end_s, row) for s in segments for row in s.screen.splitlines()]
        # A cue can span two segments.
        return Words([next(same) for _, same in groupby(speech, lambda cue: cue.text)], screen)


def _spread_over(segment: Segment) -> list[Cue]:
    """A segment keeps no times for its lines, so each gets an even share of it."""
    lines = segment.text.splitlines()
    times_s = np.linspace(segment.start_s, segment.end_s, len(lines) + 1).tolist()
    return [Cue(times_s[at], times_s[at + 1], line) for at, line in enumerate(lines)]


def ranges(hits: Sequence[Hit]) -> list[Range]:
    """Join adjacent hits into ranges. Keep the hits' order, which a reranker may have set."""
    runs: list[list[Hit]] = []
    for hit in sorted(hits, key=lambda hit: (hit.segment.file_path, hit.segment.start_s)):
        run = runs[-1] if runs else []
        if (
            run
            and hit.segment.file_path == run[0].segment.file_path
            and hit.segment.start_s <= run[-1].segment.end_s
            and hit.segment.end_s - run[0].segment.start_s <= _LONGEST_RANGE_S
        ):
            run.append(hit)
        else:
            runs.append([hit])
    return [Range(tuple(run)) for run in sorted(runs, key=lambda run: min(map(hits.index, run)))]
