"""The page's contents. It has no script and loads nothing, and the template escapes all text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from smartsight.base.clock import clock


@dataclass(frozen=True)
class _Step:
    picture: str
    time: str
    share: float  # of the attention on the video
    height: float  # relative to the highest share


def render(answer: Mapping[str, Any], whole_page: bool) -> str:
    """Render the fields of an `Answer` as a whole page, or as a fragment for a notebook."""
    winner = answer["candidates"][answer["winner"]] if answer["candidates"] else None
    strongest = max(map(abs, answer["drivers"].values()), default=0) or 1
    drivers = [
        (answer["signal_titles"].get(name, name), push, abs(push) / strongest)
        for name, push in sorted(answer["drivers"].items(), key=lambda pair: -abs(pair[1]))
    ]
    template = _templates().get_template("page.html" if whole_page else "answer.html")
    page = template.render(
        answer={**answer, "vav_token": winner.vav_token if winner else None},
        pieces=list(_marked(answer["text"], answer["spans"])),
        drivers=drivers,
        axes=_axes(answer),
        segments=_segments(answer, winner.frame_attention if winner else ()),
        curve=_curve(winner.to_video, winner.to_text, winner.vav_token) if winner else None,
    )
    return page.encode(errors="replace").decode()  # lone surrogates, from a file's name


def _axes(answer: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each video, its range and its evidence, placed as shares of that range."""
    axes = []
    for video, (start_s, end_s) in enumerate(answer["ranges_s"]):
        items = [item for item in answer["evidence"] if item.video == video]
        shares = np.interp([(i.start_s, i.end_s) for i in items], (start_s, end_s), (0, 1))
        rows = [
            (item, left, right - left) for item, (left, right) in zip(items, shares, strict=True)
        ]
        name = answer["video_names"][video]
        axes.append({"name": name, "start_s": start_s, "end_s": end_s, "rows": rows})
    return axes


def _marked(text: str, spans: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The text in pieces, each with its span if it is doubtful. A claim has only sentences."""
    level = "word" if any(span.level == "word" for span in spans) else "sentence"
    at = 0
    for span in spans:
        if span.level == level and span.doubtful and span.start >= at:
            yield text[at : span.start], None
            yield text[span.start : span.end], span
            at = span.end
    yield text[at:], None


def _segments(answer: Mapping[str, Any], attention: Sequence[float]) -> list[list[_Step]]:
    total = sum(attention) or 1
    highest = max(attention, default=0) or 1
    shown = zip(answer["pictures"], answer["times_s"], attention, strict=False)
    steps = [
        _Step(picture, clock(time_s), share / total, share / highest)
        for picture, time_s, share in shown
    ]
    return [steps[start:end] for start, end in pairwise([*answer["segment_starts"], len(steps)])]


def _curve(
    to_video: Sequence[float], to_text: Sequence[float], vav_token: int | None
) -> dict[str, Any] | None:
    """Return the attention curves as SVG points in a box of 100 by 100."""
    if len(to_video) < 2 or not any(to_video):
        return None
    top = max(*to_video, *to_text)
    last = len(to_video) - 1

    def points(values: Sequence[float]) -> str:
        pairs = (f"{100 * n / last:.2f},{100 - 96 * v / top:.2f}" for n, v in enumerate(values))
        return " ".join(pairs)

    return {
        "video": points(to_video),
        "text": points(to_text),
        "top": top,
        "tokens": len(to_video),
        "vanishing": 100 * (vav_token - 1) / last if vav_token else None,
    }


@cache
def _templates() -> Environment:
    loader = PackageLoader("smartsight.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"
    templates.filters["clock"] = clock
    return templates
