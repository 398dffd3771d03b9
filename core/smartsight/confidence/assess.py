"""A trace becomes a confidence, by a profile. Nothing here runs a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from smartsight.answer import Alternative, Span
from smartsight.confidence import grounds
from smartsight.confidence.profile import WORD_SUPPORT, Formula, Profile
from smartsight.errors import InputError
from smartsight.language import replies, words
from smartsight.trace import Grounds, Signals, Trace

RIGHT_SHARE = 0.5  # of its words have to be supported for an open answer to count as right
LINE_SUPPORT = "line_support"
_INVENTED = 0.05  # the most that anything said to be in a featureless video is believed


@dataclass(frozen=True)
class Assessment:
    """The fields of an `Answer` that say how far to trust it, and for choices which one it is."""

    confidence: float
    calibrated: bool
    signals: Signals
    drivers: dict[str, float]
    spans: tuple[Span, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    focus: tuple[float, ...] = ()
    choice: int | None = field(default=None, repr=False)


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
    by_kind = {"choice": _choice, "yes_no": _yes_no, "claim": _claim, "open": _open}
    if (certainty := trace.grounds.certainty) is not None:
        implied = grounds.chance_by_words(trace.grounds, 0) if trace.grounds.support else 0
        return Assessment(
            min(max(certainty, implied), grounds.ceiling(trace.grounds)), False, {}, {}
        )
    result = by_kind[trace.kind](trace, profile)
    if trace.grounds.by_words:
        signals = {LINE_SUPPORT: min(trace.grounds.support, default=0)}
        result = replace(result, signals=signals, drivers={}, focus=())
    if trace.grounds.is_unheard or trace.grounds.is_unplaced:
        return replace(result, confidence=min(result.confidence, grounds.ceiling(trace.grounds)))
    return result


def open_signals(trace: Trace, word_formula: Formula) -> Signals:
    """An open answer's signals, with the log-odds that enough of its words are supported."""
    if not (chances := _word_chances(trace, word_formula)):
        return trace.signals
    # The words are taken to be independent.
    by_count = reduce(np.convolve, (np.array([1 - chance, chance]) for chance in chances))
    enough = by_count[math.ceil(RIGHT_SHARE * len(chances)) :].sum()
    return trace.signals | {WORD_SUPPORT: float(logit(np.clip(enough, 1e-6, 1 - 1e-6)))}


def _choice(trace: Trace, profile: Profile) -> Assessment:
    choices, formula = trace.statements, profile.formula("choice")
    chances = softmax(_pooled_log_odds(trace, profile))
    if trace.grounds.by_words:
        chances = grounds.choices_by_words(chances, trace.grounds)
    index = int(chances.argmax()) if trace.said is None else trace.said
    chances = np.minimum(chances, [_ceiling_of_answer(trace, choice.text) for choice in choices])
    result = _assessment(trace, profile, chances[index], choices[index].signals)
    # Choices compete, so what counts is a signal's lead over the other choices'.
    others = [formula.pushes(choice.signals) for at, choice in enumerate(choices) if at != index]
    return replace(
        result,
        choice=index,
        calibrated=result.calibrated and all(formula.applies_to(c.signals) for c in choices),
        drivers={
            name: push - fmean(other.get(name, 0) for other in others)
            for name, push in result.drivers.items()
        },
        alternatives=tuple(
            Alternative(choice.text, float(chance), choice.signals)
            for choice, chance in zip(choices, chances, strict=True)
        ),
    )


def _yes_no(trace: Trace, profile: Profile) -> Assessment:
    [log_odds] = _pooled_log_odds(trace, profile)
    yes = min(expit(log_odds), _ceiling(trace, words.asked(trace.question)))
    yes = grounds.chance_of_yes(yes, trace.grounds)
    if trace.said or (trace.said is None and yes > 0.5):
        return replace(_assessment(trace, profile, yes, trace.signals), choice=1)
    result = _assessment(trace, profile, 1 - yes, trace.signals)
    # The signals speak for yes.
    return replace(result, choice=0, drivers={n: -push for n, push in result.drivers.items()})


def _claim(trace: Trace, profile: Profile) -> Assessment:
    """Several sentences hold no more than the least likely of them does."""
    sentences = trace.statements
    chances = expit(_pooled_log_odds(trace, profile))
    chances = np.minimum(chances, [_ceiling(trace, sentence.text) for sentence in sentences])
    chances = np.array(
        [grounds.chance_that_it_holds(seen, trace.grounds, n) for n, seen in enumerate(chances)]
    )
    weakest = int(chances.argmin())
    result = _assessment(trace, profile, chances[weakest], sentences[weakest].signals)
    spans = tuple(
        Span(
            sentence.text, sentence.start, sentence.end, "sentence", float(chance), sentence.signals
        )
        for sentence, chance in zip(sentences, chances, strict=True)
    )
    if len(sentences) > 1:
        return replace(result, spans=spans, calibrated=False)
    return replace(result, spans=spans, focus=_focus(trace, profile))


def _open(trace: Trace, profile: Profile) -> Assessment:
    if trace.grounds.by_words:
        return _open_by_words(trace)
    word_formula = profile.formula("word")
    word_spans = [
        Span(trace.text[word.start : word.end], word.start, word.end, "word", chance, word.signals)
        for word, chance in zip(trace.statements, _word_chances(trace, word_formula), strict=True)
    ]
    sentence_spans = _sentence_spans(trace, word_spans)
    # A new text is another answer, so earlier attempts can only lower its confidence.
    log_odds = min(*_log_odds(trace, profile), *_pooled_log_odds(trace, profile))
    confidence = min(expit(log_odds), _ceiling_of_answer(trace, trace.text)) if trace.text else 0
    if trace.is_json:  # a program will act on every field, so the weakest one counts
        confidence = min([confidence, *(span.confidence for span in sentence_spans)])
    confidence = min(confidence, grounds.ceiling(trace.grounds))
    result = _assessment(trace, profile, confidence, open_signals(trace, word_formula))
    # Words past the end of the rivals lack their agreement, and then score too high.
    lacks_agreement = "agreement" in word_formula.terms and any(
        "agreement" not in word.signals for word in trace.statements
    )
    is_like_the_fit = (
        0 < len(word_spans) <= profile.longest_answer
        and bool(words.new_words(trace.text, trace.question))
        and not lacks_agreement
    )
    return replace(
        result,
        calibrated=result.calibrated and is_like_the_fit,
        spans=tuple(sorted(word_spans + sentence_spans, key=lambda span: (span.start, span.level))),
        focus=_focus(trace, profile),
    )


def _open_by_words(trace: Trace) -> Assessment:
    """It holds no more than its least supported sentence does."""
    chances = [grounds.chance_by_words(trace.grounds, n) for n in range(len(trace.sentences))]
    spans = tuple(
        Span(trace.text[s.start : s.end], s.start, s.end, "sentence", chance, {})
        for s, chance in zip(trace.sentences, chances, strict=True)
    )
    return Assessment(min(chances, default=0), False, {}, {}, spans)


def _assessment(trace: Trace, profile: Profile, confidence: float, signals: Signals) -> Assessment:
    formula = profile.formula(trace.kind)
    calibrated = (
        _was_fitted_for(trace, profile)
        and not trace.is_featureless
        and not trace.had_text
        and trace.grounds == Grounds()
        and profile.settings is not None
        and trace.settings is not None
        and profile.settings.cover(trace.settings, trace.kind)
        and formula.applies_to(signals)
    )
    drivers = formula.pushes(signals)
    if _was_searched(trace):
        drivers = profile.formula("claim").pushes({"self_check": signals["self_check"]})
        drivers |= grounds.search_pushes(trace.grounds)
    if trace.grounds.is_denial:
        drivers = {name: -push for name, push in drivers.items()}
    return Assessment(float(confidence), calibrated, signals, drivers)


def _was_searched(trace: Trace) -> bool:
    return trace.grounds.windows > 0 and trace.kind in ("claim", "yes_no")


def _was_fitted_for(trace: Trace, profile: Profile) -> bool:
    return profile.weights == trace.weights and trace.videos == 1 and not trace.is_constrained


def _pooled_log_odds(trace: Trace, profile: Profile) -> NDArray[np.float64]:
    """The mean over the call's attempts so far, so that asking again brings the confidence closer
    to the truth, and not more chances to be lucky."""
    attempts = [attempt for attempt in (*trace.earlier, trace) if attempt.kind == trace.kind]
    mean: NDArray[np.float64] = np.mean([_log_odds(a, profile) for a in attempts], axis=0)
    return mean


def _log_odds(trace: Trace, profile: Profile) -> list[float]:
    """Those of one attempt: for each choice or sentence of a claim, or else for the whole."""
    if trace.kind == "open":
        return [profile.log_odds("open", open_signals(trace, profile.formula("word")))]
    if _was_searched(trace):
        checked = [statement.signals for statement in trace.statements] or [trace.signals]
        margins = [signals["self_check"] for signals in checked]
        return [grounds.log_odds_of_window(margin, trace.grounds, profile) for margin in margins]
    if trace.kind == "yes_no":
        return [profile.log_odds("yes_no", trace.signals)]
    return [profile.log_odds(trace.kind, statement.signals) for statement in trace.statements]


def _word_chances(trace: Trace, formula: Formula) -> list[float]:
    return [min(formula.chance(w.signals), _ceiling(trace, w.text)) for w in trace.statements]


def _sentence_spans(trace: Trace, word_spans: Sequence[Span]) -> list[Span]:
    spans = []
    for sentence in trace.sentences:
        start, end = sentence.start, sentence.end
        if inside := [w.confidence for w in word_spans if w.start < end and w.end > start]:
            spans.append(Span(trace.text[start:end], start, end, "sentence", fmean(inside), {}))
    return spans


def _ceiling(trace: Trace, text: str) -> float:
    """The most that this text can be believed. On a blank video a model and its samples agree on
    what they invent, so the signals do not tell."""
    is_blank = trace.is_featureless and not trace.grounds.by_words
    return _INVENTED if is_blank and words.names_a_thing(text) else 1.0


def _ceiling_of_answer(trace: Trace, answer: str) -> float:
    return _ceiling(trace, replies.as_statements(words.asked(trace.question), [answer])[0])


def _focus(trace: Trace, profile: Profile) -> tuple[float, ...]:
    """Each time step's share of attention, with the model's bias for certain places removed."""
    usual = profile.usual_attention.get(trace.kind, ())
    if not usual or not _was_fitted_for(trace, profile) or len(usual) != len(trace.frame_attention):
        return ()
    excess = np.divide(trace.frame_attention, usual)
    return tuple((excess / excess.sum()).tolist())
