"""Searching a video's windows for a statement: a glance at each, and a close look at the best."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from smartsight.base.runs import runs_of
from smartsight.confidence.grounds import log_odds_of_window
from smartsight.media import Video
from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import SHORT_S
from smartsight.pipeline.sight import GLANCE, LOOK, Sight, margins_in
from smartsight.timeline.timeline import Timeline
from smartsight.timeline.windows import count_scenes
from smartsight.trace import Grounds

_CLOSE_LOOKS = 3
_SURE = 0.7  # log-odds that end a search at its first window
# Close looks end after so many misses in a row, and one more for every so many windows.
_PATIENCE = 2
_WINDOWS_PER_MISS = 20
_MOST_NARROWED = 3
_SAME = 1.0  # margins this close are taken to show the same thing


class Search:
    """It holds the model for one window at a time, so other calls are not held up."""

    def __init__(self, call: Call, timeline: Timeline, statement: str) -> None:
        self.windows = timeline.windows()
        self._call = call
        self._timeline = timeline
        self._statement = statement
        self._matches = timeline.matches(self.windows, statement)
        self._scenes = count_scenes(self.windows)
        self._glances: dict[int, float] = {}  # the model's margins, by window
        self._looks: dict[int, float] = {}

    def look_for_one(self) -> None:
        """Look further, within the budget, unless SigLIP's best window is sure."""
        if self._look(int(self._matches.argmax())) >= _SURE:
            return
        self._glance_at(self._by_promise()[: self._call.options.max_windows])
        for index in self._by_glance()[:_CLOSE_LOOKS]:
            if self._look(index) >= _SURE:
                break

    def look_at_all(self, most: int) -> None:
        """Glance at up to `most` windows, and look closely at the best until those keep failing."""
        self._glance_at(self._by_promise()[:most])
        misses = 0
        for index in self._by_glance():
            misses = 0 if self._look(index) > 0 else misses + 1
            if misses >= _PATIENCE + len(self._glances) // _WINDOWS_PER_MISS:
                break

    def likeliest(self) -> int:
        return max(self._looks, key=self.log_odds)

    def log_odds(self, index: int) -> float:
        """By a close look if there was one. A glance alone never makes a statement likely."""
        if index in self._looks:
            return self._log_odds(self._looks[index], index)
        return min(self._log_odds(self._glances[index], index), 0)

    def is_unsettled(self, index: int) -> bool:
        """Whether a glance spoke for the statement, and no close look followed."""
        return index not in self._looks and self._log_odds(self._glances[index], index) >= 0

    def grounds(self, index: int) -> Grounds:
        examined = {*self._glances, *self._looks}
        lengths_s = np.array([window.length_s for window in self.windows])
        return Grounds(
            coverage=round(lengths_s[list(examined)].sum() / lengths_s.sum(), 4),
            is_selected=True,
            windows=len(self.windows),
            scenes=self._scenes,
            match=float(self._matches[index]),
        )

    def events(self) -> list[tuple[float, float]]:
        """When each occurrence starts and ends. One may run through several windows."""
        likely = sorted({self.likeliest(), *(at for at in self._looks if self.log_odds(at) > 0)})
        events: list[tuple[float, float]] = []
        for indices in runs_of(likely):
            run = [self.windows[at] for at in indices]
            span_s = run[0].start_s, run[-1].end_s
            is_brief = span_s[1] - span_s[0] <= SHORT_S and not all(w.is_still for w in run)
            if is_brief and len(events) < _MOST_NARROWED:
                span_s = narrowed(self._call, self._timeline.video, span_s, self._statement)
            events.append(span_s)
        return events

    def _glance_at(self, indices: Sequence[int]) -> None:
        for done, index in enumerate(sorted(indices)):
            self._call.control.checkpoint("searching", done, len(indices))
            self._glances[index] = self._margin(index, GLANCE)

    def _by_glance(self) -> list[int]:
        return sorted(self._glances, key=lambda at: -self._log_odds(self._glances[at], at))

    def _look(self, index: int) -> float:
        """Look closely at a window, and return its log-odds."""
        if index not in self._looks:
            self._call.control.checkpoint("searching", len(self._glances), len(self.windows))
            self._looks[index] = self._margin(index, LOOK)
        return self.log_odds(index)

    def _by_promise(self) -> list[int]:
        """SigLIP sees scenes and not acts, so its best alternate with those that move most."""
        by_match = np.argsort(-self._matches, kind="stable").tolist()
        by_motion = np.argsort([-window.motion for window in self.windows], kind="stable").tolist()
        return list(dict.fromkeys(chain(*zip(by_match, by_motion, strict=True))))

    def _margin(self, index: int, sight: Sight) -> float:
        span_s = self.windows[index][:2]
        [margin] = margins_in(self._call, self._timeline.video, span_s, [self._statement], sight)
        self._timeline.keep()
        return margin

    def _log_odds(self, margin: float, index: int) -> float:
        match = float(self._matches[index])
        grounds = Grounds(windows=len(self.windows), scenes=self._scenes, match=match)
        return log_odds_of_window(margin, grounds, self._call.profile)


def narrowed(
    call: Call, video: Video, span_s: tuple[float, float], statement: str
) -> tuple[float, float]:
    """The part of a short range that shows a statement, from its frames taken one at a time."""
    count = call.shared.model.frame_count(call.options.num_frames)
    edges_s = np.linspace(*span_s, count + 1).tolist()
    margins = []
    for at in range(count):
        call.control.checkpoint("searching", at, count)
        margins += margins_in(call, video, (edges_s[at], edges_s[at + 1]), [statement], Sight(1))
    best, worst = max(margins), min(margins)
    shows_it = [margin >= min((best + worst) / 2, best - _SAME) for margin in margins]
    first = last = margins.index(best)
    while first > 0 and shows_it[first - 1]:
        first -= 1
    while last + 1 < count and shows_it[last + 1]:
        last += 1
    return edges_s[first], edges_s[last + 1]
