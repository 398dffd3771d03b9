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
from smartsight.confidence import grounds, scope
from smartsight.confidence.profile import WORD_SUPPORT, Formula, Profile
from smartsight.confidence.scope import Doubt
from smartsight.errors import InputError
from smartsight.language import replies, words
from smartsight.trace import Grounds, Signals, Statement, Trace

RIGHT_SHARE = 0.5  # of its words have to be supported for an open answer to count as right
LINE_SUPPORT = "line_support"
_INVENTED = 0.05  # the most that anything said to be in a featureless video is believed
_TRUSTED = Doubt("", 1)


@dataclass(frozen=True)
class Assessment:
    """The fields of an `Answer` that say how far to trust it, and for choices which one it is."""

    confidence: float
    why_uncalibrated: str | None = None
    signals: Signals = field(default_factory=dict)
    drivers: dict[str, float] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    focus: tuple[float, ...] = ()
    fields: dict[str, float] = field(default_factory=dict)
    choice: int | None = field(default=None, repr=False)

    @property
    def calibrated(self) -> bool:
        return self.why_uncalibrated is None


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


def cannot_see(trace: Trace) -> bool:
    """Whether a yes/no question is about a thing, and the video shows nothing at all."""
    is_denial = trace.is_featureless and trace.grounds.is_denial
    return is_denial or _is_blank_for(trace, words.asked(trace.question))


def _by_kind(trace: Trace, profile: Profile, doubt: Doubt | None) -> Assessment:
    if (certainty := trace.grounds.certainty) is not None:
        implied = grounds.chance_by_words(trace.grounds, 0) if trace.grounds.support else 0
        return Assessment(min(max(certainty, implied), grounds.ceiling(trace.grounds)))
    judge = {"choice": _choice, "yes_no": _yes_no, "claim": _claim, "open": _open}[trace.kind]
    result = judge(trace, profile, doubt or _TRUSTED)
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


def open_signals(trace: Trace, word_formula: Formula) -> Signals:
    """An open answer's signals, with the log-odds that enough of its words are supported."""
    if not (chances := _word_chances(trace, word_formula)):
        return trace.signals
    # The words are taken to be independent.
    by_count = reduce(np.convolve, (np.array([1 - chance, chance]) for chance in chances))
    enough = by_count[math.ceil(RIGHT_SHARE * len(chances)) :].sum()
    return trace.signals | {WORD_SUPPORT: float(logit(np.clip(enough, 1e-6, 1 - 1e-6)))}


def _choice(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    choices, formula = trace.statements, profile.formula("choice")
    chances = softmax(_pooled_log_odds(trace, profile))
    if trace.grounds.by_words:
        chances = grounds.choices_by_words(chances, trace.grounds)
    if trace.grounds.order:  # the model's own choice only breaks a tie
        chances = np.average([trace.grounds.order, chances], axis=0, weights=[0.98, 0.02])
    index = int(chances.argmax()) if trace.said is None else trace.said
    is_fitted = all(formula.applies_to(choice.signals) for choice in choices)
    if doubt is _TRUSTED and not is_fitted and not trace.grounds.order:
        doubt = Doubt("its choices cannot be looked for in the picture")
    chances = np.array([doubt.temper(chance, 1 / len(choices)) for chance in chances])
    if not trace.grounds.order:
        chances = np.minimum(chances, [_ceiling_of_answer(trace, c.text) for c in choices])
    # Choices compete, so what counts is a signal's lead over the other choices'.
    pushes = [] if trace.grounds.order else [_pushes_of_choice(trace, formula, c) for c in choices]
    own = pushes.pop(index) if pushes else {}
    return Assessment(
        confidence=float(chances[index]),
        why_uncalibrated=doubt.reason or None,
        signals=choices[index].signals,
        drivers={n: push - fmean(other.get(n, 0) for other in pushes) for n, push in own.items()},
        alternatives=tuple(
            Alternative(choice.text, float(chance), choice.signals)
            for choice, chance in zip(choices, chances, strict=True)
        ),
        choice=index,
    )


def _pushes_of_choice(trace: Trace, formula: Formula, choice: Statement) -> Signals:
    """Under a question about what is absent, all that speaks for a thing speaks against it."""
    pushes = formula.pushes(choice.signals)
    if not _asks_what_is_absent(trace):
        return pushes
    # A small model names the thing that it sees, whatever it is asked.
    return {name: -push for name, push in pushes.items() if name != "token_logprob"}


def _asks_what_is_absent(trace: Trace) -> bool:
    can_check = all("self_check" in choice.signals for choice in trace.statements)
    return trace.kind == "choice" and trace.sort == "absence" and can_check


def _yes_no(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    [log_odds] = _pooled_log_odds(trace, profile)
    yes = grounds.chance_of_yes(expit(log_odds), trace.grounds)
    says_yes = yes > 0.5 if trace.said is None else bool(trace.said)
    confidence = doubt.temper(yes) if says_yes else 1 - doubt.temper(yes, 1 - grounds.GUESS)
    if cannot_see(trace):
        confidence = grounds.GUESS
    result = _assessment(trace, profile, confidence, trace.signals)
    if says_yes:
        return replace(result, choice=1)
    # The signals speak for yes.
    return replace(result, choice=0, drivers={n: -push for n, push in result.drivers.items()})


def _claim(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    """Several sentences hold no more than the least likely of them does."""
    sentences = trace.statements
    chances = [
        doubt.temper(grounds.chance_that_it_holds(seen, trace.grounds, n))
        for n, seen in enumerate(expit(_pooled_log_odds(trace, profile)))
    ]
    # A covered camera shows neither that a thing is there nor that it is not.
    is_blank_denial = (
        trace.is_featureless and trace.grounds.is_denial and not trace.grounds.by_words
    )
    for n, sentence in enumerate(sentences):
        if is_blank_denial or _is_blank_for(trace, sentence.text):
            chances[n] = grounds.GUESS
    weakest = int(np.argmin(chances))
    result = _assessment(trace, profile, chances[weakest], sentences[weakest].signals)
    if trace.missing:  # the text is the denial, and has none of the statement's words in place
        return result
    spans = tuple(
        Span(
            sentence.text, sentence.start, sentence.end, "sentence", float(chance), sentence.signals
        )
        for sentence, chance in zip(sentences, chances, strict=True)
    )
    if len(sentences) > 1:
        return replace(result, spans=spans, why_uncalibrated=scope.SEVERAL_SENTENCES)
    return replace(result, spans=spans, focus=_focus(trace, profile))


def _open(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    if trace.grounds.by_words:
        return _open_by_words(trace, doubt)
    word_formula = profile.formula("word")
    chances = map(doubt.temper_open, _word_chances(trace, word_formula))
    word_spans = [
        Span(trace.text[word.start : word.end], word.start, word.end, "word", chance, word.signals)
        for word, chance in zip(trace.statements, chances, strict=True)
    ]
    sentence_spans = _sentence_spans(trace, word_spans)
    if doubt is _TRUSTED:
        doubt = _unlike_the_fit(trace, profile) or doubt
    # A new text is another answer, so earlier attempts can only lower its confidence.
    log_odds = min(*_log_odds(trace, profile), *_pooled_log_odds(trace, profile))
    confidence = min(expit(log_odds), _ceiling_of_answer(trace, trace.text)) if trace.text else 0
    confidence = min(doubt.temper_open(confidence), grounds.ceiling(trace.grounds))
    if trace.is_json:  # a program will act on every field, so the weakest one counts
        confidence = min([confidence, *(span.confidence for span in sentence_spans)])
    result = _assessment(trace, profile, confidence, open_signals(trace, word_formula))
    return replace(
        result,
        why_uncalibrated=doubt.reason or result.why_uncalibrated,
        spans=tuple(sorted(word_spans + sentence_spans, key=lambda span: (span.start, span.level))),
        focus=_focus(trace, profile),
    )


def _unlike_the_fit(trace: Trace, profile: Profile) -> Doubt | None:
    if not words.new_words(trace.text, trace.question):
        return Doubt("the answer adds nothing to the question")
    # Words past the end of the rivals lack their agreement, and then score too high.
    lacks_agreement = "agreement" in profile.formula("word").terms and any(
        "agreement" not in word.signals for word in trace.statements
    )
    if lacks_agreement or len(trace.statements) > profile.longest_answer:
        return Doubt("the answer is longer than those measured")
    return None


def _open_by_words(trace: Trace, doubt: Doubt) -> Assessment:
    """It holds no more than its least supported sentence does."""
    chances = [
        doubt.temper_open(grounds.chance_by_words(trace.grounds, n))
        for n in range(len(trace.sentences))
    ]
    spans = tuple(
        Span(trace.text[s.start : s.end], s.start, s.end, "sentence", chance, {})
        for s, chance in zip(trace.sentences, chances, strict=True)
    )
    return Assessment(min(chances, default=0), spans=spans)


def _assessment(trace: Trace, profile: Profile, confidence: float, signals: Signals) -> Assessment:
    formula = profile.formula(trace.judged_as)
    drivers = formula.pushes(signals)
    if _was_searched(trace):
        drivers = profile.formula("claim").pushes({"self_check": signals["self_check"]})
        drivers |= grounds.search_pushes(trace.grounds)
    if trace.grounds.is_denial:
        drivers = {name: -push for name, push in drivers.items()}
    reason = None if formula.applies_to(signals) else "one of its signals could not be measured"
    return Assessment(float(confidence), reason, signals, drivers)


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
    if trace.judged_as == "yes_no":
        return [profile.log_odds("yes_no", trace.signals)]
    if _asks_what_is_absent(trace):
        formula = profile.formula("choice")
        return [sum(_pushes_of_choice(trace, formula, c).values()) for c in trace.statements]
    return [profile.log_odds(trace.judged_as, each.signals) for each in trace.statements]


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
    return _INVENTED if _is_blank_for(trace, text) else 1.0


def _is_blank_for(trace: Trace, text: str) -> bool:
    return trace.is_featureless and not trace.grounds.by_words and words.names_a_thing(text)


def _ceiling_of_answer(trace: Trace, answer: str) -> float:
    return _ceiling(trace, replies.as_statements(words.asked(trace.question), [answer])[0])


def _focus(trace: Trace, profile: Profile) -> tuple[float, ...]:
    """Each time step's share of attention, with the model's bias for certain places removed."""
    usual = profile.usual_attention.get(trace.kind, ())
    if not usual or not _was_fitted_for(trace, profile) or len(usual) != len(trace.frame_attention):
        return ()
    excess = np.divide(trace.frame_attention, usual)
    return tuple((excess / excess.sum()).tolist())
