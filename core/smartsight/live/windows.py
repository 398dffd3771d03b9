"""Cutting a feed into the windows that are worth examining, and the gaps that hide the rest."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smartsight.errors import VideoError
from smartsight.live.feed import Break, Feed, Tick
from smartsight.live.health import EDGE, Health, is_covered
from smartsight.media import Video
from smartsight.media.likeness import Picture, changed, thumbnail
from smartsight.moments import Gap, Reason
from smartsight.timeline.cuts import STEP_S

STRIDE_S = 3
_LEAD_S = 1  # of what came before, so that no act is seen only in halves
_LONGEST_S = 9  # while the machine is behind; the model still sees a fall in ten seconds
_CLOCK_SHARE = 0.005  # a change this small, along an edge, is taken for the camera's clock
_CAUSES: dict[Reason, str] = {
    "covered": "the picture is dark, or one colour",
    "frozen": "the picture does not change at all",
}


class Window(NamedTuple):
    start_s: float
    end_s: float
    video: Video
    is_covered: bool


def windows_of(feed: Feed) -> Generator[Window | Gap]:
    cutter = _Cutter(feed)
    with closing(feed.items()) as items:
        try:
            for item in items:
                yield from cutter.cut(item)
        except VideoError:
            yield from cutter.flush()
            raise
    yield from cutter.flush()


class _Cutter:
    """A window opens when the picture changes. One that has come to rest is given once."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._health = Health()
        self._gap: Gap | None = None
        self._ticks: deque[Tick] = deque()
        self._latest_s = 0.0
        self._last_new: Picture | None = None
        self._changed_s = 0.0
        self._opened_s: float | None = None
        self._has_rested = True

    def cut(self, item: Tick | Break) -> Iterator[Window | Gap]:
        if isinstance(item, Break):
            yield from self.flush()
            yield from self._report(item.reason, self._latest_s, item.cause)
            self._ticks.clear()
            self._health, self._last_new = Health(), None
            return
        self._latest_s = item.time_s
        if trouble := self._health.trouble(item):
            yield from self._report(*trouble, _CAUSES[trouble[0]])
        else:
            yield from self._recover(item.time_s)
        yield from self._add(item)

    def flush(self) -> Iterator[Window]:
        """What happened just before the pictures stopped is examined too."""
        if self._opened_s is not None:
            yield from self._window()

    def _add(self, tick: Tick) -> Iterator[Window]:
        self._ticks.append(tick)
        if self._is_new(tick.picture):
            self._changed_s, self._has_rested = tick.time_s, False
            self._opened_s = tick.time_s if self._opened_s is None else self._opened_s
        if self._opened_s is not None:
            wanted_s = _LONGEST_S if self._feed.is_behind else STRIDE_S
            if tick.time_s - self._opened_s >= wanted_s - 1.5 * STEP_S:
                yield from self.flush()
            return
        while self._ticks[0].time_s < tick.time_s - _LEAD_S:
            self._ticks.popleft()
        if not self._has_rested and tick.time_s - self._changed_s >= STRIDE_S:
            self._has_rested = True
            yield from self._window()

    def _window(self) -> Iterator[Window]:
        self._opened_s = None
        ticks = [
            tick for tick in self._ticks if tick.picture.shape == self._ticks[-1].picture.shape
        ]
        while self._ticks[0].time_s < self._latest_s - _LEAD_S + STEP_S / 2:
            self._ticks.popleft()
        is_unseen = all(is_covered(tick.picture) for tick in ticks)
        start_s, end_s = ticks[0].time_s, ticks[-1].time_s + STEP_S
        video = Video([tick.picture for tick in ticks], fps=len(ticks) / (end_s - start_s))
        yield Window(start_s, round(end_s, 3), video, is_unseen)

    def _is_new(self, picture: Picture) -> bool:
        """It is compared with the last picture that was new, so that slow changes add up."""
        small = thumbnail(picture)
        if self._last_new is not None:
            places = changed(self._last_new, small)
            edge = int(len(places) * EDGE)
            if not places[edge:-edge].any() and np.mean(places) < _CLOCK_SHARE:
                return False
        self._last_new = small
        return True

    def _report(self, reason: Reason, start_s: float, cause: str) -> Iterator[Gap]:
        if self._gap and self._gap.reason == reason:
            return
        yield from self._recover(self._latest_s)
        self._gap = Gap(reason, start_s, None, self._feed.clock(start_s), cause)
        yield self._gap

    def _recover(self, time_s: float) -> Iterator[Gap]:
        if gap := self._gap:
            self._gap = None
            yield replace(gap, end_s=time_s)
