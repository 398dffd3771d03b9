"""The confidence of a choice, a yes or no, and a claim."""

from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.special import expit, softmax

from smartsight.answer import Alternative, Span
from smartsight.confidence import grounds, scope
from smartsight.confidence.assessment import Assessment, assessment_of, focus_of
from smartsight.confidence.blank import cannot_see, ceiling_of_answer, is_blank_for
from smartsight.confidence.odds import (
    pooled_log_odds,
    pushes_of_choice,
)
from smartsight.confidence.profile import Profile
from smartsight.confidence.scope import TRUSTED, Doubt
from smartsight.trace import Trace


def judge_choice(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    choices, formula = trace.statements, profile.formula("choice")
    chances = softmax(pooled_log_odds(trace, profile))
    if trace.grounds.by_words:
        chances = grounds.choices_by_words(chances, trace.grounds)
    if trace.grounds.order:  # the model's own choice only breaks a tie
        chances = np.average([trace.grounds.order, chances], axis=0, weights=[0.98, 0.02])
    index = int(chances.argmax()) if trace.said is None else trace.said
    is_fitted = all(formula.applies_to(choice.signals) for choice in choices)
    if doubt is TRUSTED and not is_fitted and not trace.grounds.order:
        doubt = Doubt("its choices cannot be looked for in the picture")
    chances = np.array([doubt.temper(chance, 1 / len(choices)) for chance in chances])
    if not trace.grounds.order:
        chances = np.minimum(chances, [ceiling_of_answer(trace, c.text) for c in choices])
    # Choices compete, so what counts is a signal's lead over the other choices'.
    pushes = [] if trace.grounds.order else [pushes_of_choice(trace, formula, c) for c in choices]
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


def judge_yes_no(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    [log_odds] = pooled_log_odds(trace, profile)
    yes = grounds.chance_of_yes(expit(log_odds), trace.grounds)
    says_yes = yes > 0.5 if trace.said is None else bool(trace.said)
    confidence = doubt.temper(yes) if says_yes else 1 - doubt.temper(yes, 1 - grounds.GUESS)
    if cannot_see(trace):
        confidence = grounds.GUESS
    result = assessment_of(trace, profile, confidence, trace.signals)
    if says_yes:
        return replace(result, choice=1)
    # The signals speak for yes.
    return replace(result, choice=0, drivers={n: -push for n, push in result.drivers.items()})


def judge_claim(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    """Several sentences hold no more than the least likely of them does."""
    sentences = trace.statements
    chances = [
        doubt.temper(grounds.chance_that_it_holds(seen, trace.grounds, n))
        for n, seen in enumerate(expit(pooled_log_odds(trace, profile)))
    ]
    # A covered camera shows neither that a thing is there nor that it is not.
    is_blank_denial = (
        trace.is_featureless and trace.grounds.is_denial and not trace.grounds.by_words
    )
    for n, sentence in enumerate(sentences):
        if is_blank_denial or is_blank_for(trace, sentence.text):
            chances[n] = grounds.GUESS
    weakest = int(np.argmin(chances))
    result = assessment_of(trace, profile, chances[weakest], sentences[weakest].signals)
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
    return replace(result, spans=spans, focus=focus_of(trace, profile))
