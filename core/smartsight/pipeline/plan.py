"""What the model is shown for one question, and how its answer is to be judged."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from smartsight.answer import Evidence
from smartsight.base.clock import clock
from smartsight.media.video import Extent
from smartsight.timeline.lines import Passage
from smartsight.trace import Grounds, Sort

SHORT_S = 32  # a clip up to this long is seen well enough on even frames
_VERBS = {"speech": "Said", "screen": "On screen"}


class View(NamedTuple):
    """So many frames, spread evenly over a range."""

    start_s: float
    end_s: float
    frames: int


class Replies(NamedTuple):
    """An answer that is read off the timeline, for when its statement fails and when it holds."""

    otherwise: str
    if_it_holds: str
    is_verdict: bool = False  # they are no and yes


@dataclass(frozen=True)
class Plan:
    extents: tuple[Extent, ...] = ()  # by video
    views: tuple[tuple[View, ...], ...] = ()  # by video; none means even frames from all of it
    passages: tuple[tuple[int, Passage], ...] = ()  # each with its video, best first
    grounds: Grounds = Grounds()  # noqa: RUF009
    statement: str = ""  # what is checked in place of the question or the claim
    replies: Replies | None = None
    sort: Sort = "unknown"
    may_be_yes_no: bool = True  # so that a reply which opens with yes or no is a verdict
    are_choices_things: bool = False  # that can be looked for in the picture
    presumed: tuple[str, ...] = ()  # the things that the question takes to be in the picture
    missing: str = ""  # one of those that turned out not to be there

    def views_of(self, video: int) -> tuple[View, ...]:
        return self.views[video] if self.views else ()

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        frames = [
            Evidence("frames", round(span.start_s, 3), round(span.end_s, 3), video=video)
            for video, extent in enumerate(self.extents)
            for span in self.views_of(video) or (extent,)
        ]
        lines = self._lines()
        return (*lines, *frames) if self.grounds.by_words else (*frames, *lines)

    def quoted_lines(self) -> str:
        """For the prompt. Each is a JSON string, so that none can pass for the text around it."""
        # A small model answers from what it read last, so the best passage comes last.
        rising = sorted(self.passages, key=lambda each: each[1].relevance)
        cues = [(video, passage.source, cue) for video, passage in rising for cue in passage.cues]
        last_places = reversed(dict.fromkeys(reversed(cues)))
        lines = [Evidence(source, *cue, video) for video, source, cue in last_places]
        rows = []
        for line in lines:
            video = f"Video {line.video + 1}, " if len(self.extents) > 1 else ""
            time = clock(int(line.start_s)).removesuffix(".0")
            text = json.dumps(line.text, ensure_ascii=False)
            rows.append(f"[{video}{time}] {_VERBS[line.source]}: {text}")
        return "\n".join(["Lines from the video:", *rows]) if rows else ""

    def _lines(self) -> list[Evidence]:
        """The lines that were found, and then their neighbours."""
        cues = [(video, passage.source, passage.line) for video, passage in self.passages]
        cues += [(video, p.source, cue) for video, p in self.passages for cue in p.cues]
        return [Evidence(source, *cue, video) for video, source, cue in dict.fromkeys(cues)]
