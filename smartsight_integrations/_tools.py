"""What the video tools of every framework tell their planner."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, create_model

from smartsight import Answer, InputError, TimedOutError, Video, VideoError
from smartsight.confidence.gate import REFUSAL
from smartsight.media import VideoSource
from smartsight.media.catalog import Catalog
from smartsight.media.sources import describe

# These are the planner's to mend, so they go back to it as text.
PLANNER_ERRORS = VideoError, InputError, TimedOutError
_LISTED_VIDEOS = 50

# The video that an action's condition is about, or a function from the call's arguments to it.
VideoOfCall = Video | VideoSource | Callable[[Mapping[str, Any]], Video | VideoSource]


class Spec(NamedTuple):
    name: str
    description: str
    arguments: dict[str, str]  # beside the video and its range, each with its description


_CLAIM = {"claim": "one short statement about what is seen or said"}
ASK = Spec(
    "ask_video",
    "Answer a question about a video. The result says how far to trust the answer.",
    {"question": "one question about what is seen or said"},
)
VERIFY = Spec(
    "verify_claim",
    "Check a statement against a video, and get the probability that it is true.",
    _CLAIM,
)
FIND = Spec("find_moments", "Find every time range of a video in which a statement holds.", _CLAIM)
SUMMARIZE = Spec("summarize_video", "Summarize a video, with timed chapters.", {})


def schema_of(name: str, spec: Spec, catalog: Catalog, may_grow: bool) -> type[BaseModel]:
    names = list(islice(catalog.names(), _LISTED_VIDEOS + 1))
    is_cut = len(names) > _LISTED_VIDEOS
    listing = ", ".join(map(catalog.with_length, names[:_LISTED_VIDEOS]))
    listing += ", and others" if is_cut else ""
    # A folder may gain files, so only registered names can be listed in full.
    kind: Any = str if may_grow or is_cut else Literal[tuple(names)]
    fields: dict[str, Any] = {
        "video": (kind, Field(description=f"the video's name, without its length: {listing}")),
        **{key: (str, Field(description=text)) for key, text in spec.arguments.items()},
        "start_s": (float | None, Field(None, description="where to start looking, in seconds")),
        "end_s": (float | None, Field(None, description="where to stop looking, in seconds")),
    }
    return create_model(name, **fields)


def video_for(catalog: Catalog, arguments: Mapping[str, Any]) -> Video:
    return catalog.get(arguments["video"], arguments.get("start_s"), arguments.get("end_s"))


def video_of_call(given: VideoOfCall, arguments: Mapping[str, Any]) -> Video:
    source = given(arguments) if callable(given) else given
    return source if isinstance(source, Video) else Video(source)


def error_text(error: Exception, video: Video | None, name: str) -> str:
    """The planner knows the video by its name, and has no need of its path."""
    return str(error).replace(describe(video.source), repr(name)) if video else str(error)


def answer_text(answer: Answer, on_low_confidence: str) -> str:
    return REFUSAL if answer.accepted is False and on_low_confidence != "flag" else answer.text


def unmet(claim: str, scores: Mapping[str, Any]) -> str:
    reason = scores["why_uncalibrated"]
    chance = f"{scores['confidence']:.2f}" + (f" (not calibrated: {reason})" if reason else "")
    return f"Not run: it needs the video to show {claim!r}, and the chance of that is {chance}."


def unchecked(error: Exception, video: Video | None) -> str:
    cause = error_text(error, video, video.name if video else "")
    return f"Not run: its condition could not be checked. {cause}"
