"""The confidence of an open answer, and of its words and sentences."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from scipy.special import expit

from smartsight.answer import Span
from smartsight.confidence import grounds
from smartsight.confidence.assessment import Assessment, assessment_of, focus_of
from smartsight.confidence.blank import ceiling_of_answer
from smartsight.confidence.odds import (
    log_odds_of,
    open_signals,
    pooled_log_odds,
    word_chances,
)
from smartsight.confidence.profile import Profile
from smartsight.confidence.scope import TRUSTED, Doubt
from smartsight.language import words
from smartsight.trace import Trace


def judge_open(trace: Trace, profile: Profile, doubt: Doubt) -> Assessment:
    if trace.grounds.by_words:
        return _open_by_words(trace, doubt)
    word_formula = profile.formula("word")
    chances = map(doubt.temper_open, word_chances(trace, word_formula))
    word_spans = [
        Span(trace.text[word.start : word.end], word.start, word.end, "word", chance, word.signals)
        for word, chance in zip(trace.statements, chances, strict=True)
    ]
    sentence_spans = _sentence_spans(trace, word_spans)
    if doubt is TRUSTED:
        doubt = _unlike_the_fit(trace, profile) or doubt
    # A new text is another answer, so earlier attempts can only lower its confidence.
    log_odds = min(*log_odds_of(trace, profile), *pooled_log_odds(trace, profile))
    confidence = min(expit(log_odds), ceiling_of_answer(trace, trace.text)) if trace.text else 0
    confidence = min(doubt.temper_open(confidence), grounds.ceiling(trace.grounds))
    if trace.is_json:  # a program will act on every field, so the weakest one counts
        confidence = min([confidence, *(span.confidence for span in sentence_spans)])
    result = assessment_of(trace, profile, confidence, open_signals(trace, word_formula))
    return replace(
        result,
        why_uncalibrated=doubt.reason or result.why_uncalibrated,
        spans=tuple(sorted(word_spans + sentence_spans, key=lambda span: (span.start, span.level))),
        focus=focus_of(trace, profile),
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


def _sentence_spans(trace: Trace, word_spans: Sequence[Span]) -> list[Span]:
    spans = []
    for sentence in trace.sentences:
        start, end = sentence.start, sentence.end
        if inside := [w.confidence for w in word_spans if w.start < end and w.end > start]:
            spans.append(Span(trace.text[start:end], start, end, "sentence", fmean(inside), {}))
    return spans
