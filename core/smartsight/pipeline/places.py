"""The range that a question names, as in "at 0:25" or "on the last slide"."""

from collections.abc import Sequence

from smartsight.base.clock import times_in
from smartsight.pipeline.question import Question
from smartsight.timeline.timeline import Timeline

Span = tuple[float, float]

_LINES = 4
_ON_THE_SUBJECT = 0.5
_AROUND_S = 6
# The opening or the close of a video is within this many seconds, and this share, of its edge.
_EDGE_S = 30
_EDGE_SHARE = 0.25
_LEAST_S = 2  # a fade to black is not the last scene


def names_a_place(question: Question, timelines: Sequence[Timeline]) -> bool:
    """A time that a line on the subject gives too, as in "It opens at 9:30", is no place."""
    if question.place == "anywhere":
        return False
    if question.told < 0.5 or not (times_s := {*times_in(question.text)}):
        return True
    passages = (p for timeline in timelines for p in timeline.passages(question.text, _LINES))
    # Whisper often writes a time of day with a full stop.
    lines = (p.text for p in passages if p.relevance >= _ON_THE_SUBJECT)
    return not any(times_s & {*times_in(f"{line} {line.replace('.', ':')}")} for line in lines)


def named_span(question: Question, timeline: Timeline) -> Span | None:
    """None if the place cannot be found, as for the third slide, or a time past the end."""
    start_s, end_s, _ = timeline.extent
    times_s = sorted(times_in(question.text))
    if timeline.video.is_sampled or question.place == "elsewhere":
        return None
    if question.place in ("start", "end"):
        # A library's range has edges that the one who asks knows nothing of.
        return _edge(question, times_s, timeline) if timeline.video.words is None else None
    if not times_s or not start_s <= times_s[0] < end_s:
        return None
    if times_s[-1] > times_s[0]:
        return times_s[0], min(times_s[-1], end_s)
    if question.place == "after":
        return times_s[0], end_s
    if question.place == "before":
        return (start_s, times_s[0]) if times_s[0] > start_s else None
    return _scene_at(times_s[0], _AROUND_S, timeline)


def _edge(question: Question, lengths_s: list[float], timeline: Timeline) -> Span:
    start_s, end_s, _ = timeline.extent
    is_start = question.place == "start"
    if lengths_s and (length_s := lengths_s[-1]):  # "the last 10 seconds"
        span_s = (start_s, start_s + length_s) if is_start else (end_s - length_s, end_s)
        return max(span_s[0], start_s), min(span_s[1], end_s)
    reach_s = min(_EDGE_S, _EDGE_SHARE * (end_s - start_s))
    inset_s = min(_LEAST_S, reach_s) / 2
    return _scene_at(start_s + inset_s if is_start else end_s - inset_s, reach_s, timeline)


def _scene_at(time_s: float, reach_s: float, timeline: Timeline) -> Span:
    """The window that holds a time, so that the slide or scene next to it is left out."""
    start_s, end_s, _ = timeline.extent
    near = timeline.within(max(time_s - reach_s, start_s), min(time_s + reach_s, end_s))
    windows = near.windows()
    return next((window for window in windows if time_s < window.end_s), windows[-1])[:2]
