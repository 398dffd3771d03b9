"""A trace becomes a confidence, by a profile. Nothing here runs a model."""

from dataclasses import replace

from smartsight.confidence import grounds, scope
from smartsight.confidence.assessment import Assessment
from smartsight.confidence.closed import judge_choice, judge_claim, judge_yes_no
from smartsight.confidence.profile import Profile
from smartsight.confidence.scope import TRUSTED, Doubt
from smartsight.confidence.written import judge_open
from smartsight.errors import InputError
from smartsight.trace import Grounds, Trace

LINE_SUPPORT = "line_support"


def assess(trace: Trace, profile: Profile) -> Assessment:
    """Compute an answer's confidence. Answering, evaluating and fitting all call this.

    Args:
        trace: `answer.trace`, or one that was saved.
        profile: The formulas, such as `engine.profile`.

    Returns:
        The confidence, whether it is calibrated, and what it came from.

    Example:
        >>> assess(answer.trace, engine.profile).confidence == answer.confidence
        True
    """
    if not isinstance(trace, Trace) or not isinstance(profile, Profile):
        raise InputError(
            f"assess takes a Trace and a Profile, not {type(trace).__name__} and "
            f"{type(profile).__name__}. An answer has a trace only if it has a confidence."
        )
    doubt = scope.doubt_about(trace, profile)
    result = _by_kind(trace, profile, doubt)
    if doubt:
        result = replace(result, why_uncalibrated=doubt.reason)
    return _with_parts(_capped(result, trace.grounds), trace, profile)


def _by_kind(trace: Trace, profile: Profile, doubt: Doubt | None) -> Assessment:
    if (certainty := trace.grounds.certainty) is not None:
        implied = grounds.chance_by_words(trace.grounds, 0) if trace.grounds.support else 0
        return Assessment(min(max(certainty, implied), grounds.ceiling(trace.grounds)))
    judge = {
        "choice": judge_choice,
        "yes_no": judge_yes_no,
        "claim": judge_claim,
        "open": judge_open,
    }[trace.kind]
    result = judge(trace, profile, doubt or TRUSTED)
    if trace.grounds.by_words:
        signals = {LINE_SUPPORT: min(trace.grounds.support, default=0)}
        result = replace(result, signals=signals, drivers={}, focus=())
    return result


def _capped(result: Assessment, basis: Grounds) -> Assessment:
    most = grounds.ceiling(basis)
    spans = tuple(replace(span, confidence=min(span.confidence, most)) for span in result.spans)
    if basis.is_unheard or basis.is_unplaced:
        return replace(result, confidence=min(result.confidence, most), spans=spans)
    return replace(result, spans=spans)


def _with_parts(result: Assessment, trace: Trace, profile: Profile) -> Assessment:
    """An answer holds no more than the detail after its yes does, or its weakest JSON value."""
    if trace.detail:
        detail = assess(trace.detail, profile)
        return replace(
            result,
            confidence=min(result.confidence, detail.confidence),
            why_uncalibrated=result.why_uncalibrated or "it says more than yes or no",
            spans=detail.spans,
        )
    if not trace.is_json:
        return result
    by_start = {span.start: span.confidence for span in result.spans if span.level == "sentence"}
    chances = [(value.path, by_start.get(value.start)) for value in trace.sentences]
    chances += [(d.statements[0].path, assess(d, profile).confidence) for d in trace.decisions]
    fields: dict[str, float] = {}
    for path, chance in chances:
        if path is not None and chance is not None:  # a list's items share their path
            fields[path] = min(chance, fields.get(path, 1))
    whole = [result.confidence] if trace.statements or trace.sentences else []
    return replace(result, confidence=min([*whole, *fields.values()], default=0), fields=fields)
