"""Asking the model whether a window shows some statements, at a glance or with a close look."""

from collections.abc import Sequence
from typing import NamedTuple

from smartsight.confidence.scope import TRUSTED, Doubt, about_the_model, can_be_checked
from smartsight.language import words
from smartsight.media import Video
from smartsight.pipeline.call import Call, settings_of
from smartsight.pipeline.encode import encode
from smartsight.pipeline.plan import View
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.question import Question
from smartsight.pipeline.shown import read_video

_BLANK = -4.0  # the highest margin for frames that show nothing


class Sight(NamedTuple):
    frames: int
    phase: float = 0.5
    as_sheet: bool = False  # all in one picture


GLANCE = Sight(4, as_sheet=True)
LOOK = Sight(4, 0.75)  # these are every other one of the eight frames that an answer then uses


def margins_in(
    call: Call, video: Video, span_s: tuple[float, float], statements: Sequence[str], sight: Sight
) -> list[float]:
    """For each statement, the model's lead of yes over no."""
    side = call.about(video, max(statements, key=len), "claim")
    shown = read_video(side, video, (View(*span_s, sight.frames),), sight.phase, sight.as_sheet)
    with side.model_lock:
        context = encode(side, [shown])
        margins = ModelProbes(context).check(statements)
    is_blank = context.videos[0].is_featureless
    return [
        min(margin, _BLANK) if is_blank and words.names_a_thing(statement) else margin
        for margin, statement in zip(margins, statements, strict=True)
    ]


def can_be_seen(call: Call, question: Question) -> bool:
    """A denial would be read as what it denies, and a count or a direction is only guessed at."""
    is_known = call.profile.has_measured("claim", question.sort) or can_be_checked(question.sort)
    return is_known and question.form != "throughout"


def doubt_about_claims(call: Call) -> Doubt:
    settings = settings_of(call.shared, call.options)
    weights = call.shared.model.fingerprint
    return about_the_model(weights, settings, "claim", call.profile) or TRUSTED
