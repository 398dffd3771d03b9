"""Signals become a confidence, by the model's profile."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from statistics import fmean
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from smartsight.answer import Alternative, Kind, Span
from smartsight.confidence.claims import Claims, in_json, in_prose
from smartsight.confidence.profile import Profile, Settings, Signal, Signals
from smartsight.confidence.signals import Evidence
from smartsight.decoding.draft import Draft
from smartsight.decoding.prefill import Prefill
from smartsight.decoding.runtime import Runtime
from smartsight.errors import ModelError
from smartsight.language import replies, words
from smartsight.language.words import Piece
from smartsight.options import Options
from smartsight.request import Request

RIGHT_SHARE = 0.5  # of its words have to be supported for an open answer to count as right


class Assessment(TypedDict, total=False):
    """Fields of an `Answer`."""

    kind: Kind
    confidence: float
    calibrated: bool
    signals: dict[Any, float]
    drivers: dict[str, float]
    spans: tuple[Span, ...]
    alternatives: tuple[Alternative, ...]
    focus: tuple[float, ...]


class Assessor:
    """Judges one call's attempts. Each is judged on the mean evidence of all so far, so that
    asking again brings the confidence closer to the truth, not more chances to be lucky."""

    def __init__(self, runtime: Runtime, profile: Profile, options: Request, videos: int) -> None:
        self.profile, self._options = profile, options
        self._settings = settings_of(runtime, options)
        self._matches = (
            profile.weights == runtime.model.fingerprint
            and videos == 1
            and not options.is_constrained
        )
        self._earlier: dict[Kind, list[NDArray[np.float64]]] = defaultdict(list)

    def wanted(self, kind: Any, signal: Signal) -> bool:
        if self._options.all_signals:
            return True
        # The paper's method is promised at the paper's cost, unless a profile was made for it.
        fitted_for = self.profile.settings.selection if self.profile.settings else None
        if kind in ("open", "word") and self._options.selection == "tac" != fitted_for:
            return False
        return signal in self.profile.formula(kind).terms

    def reply(
        self, evidence: Evidence, prefill: Prefill, winner: Draft, rivals: Sequence[Draft]
    ) -> Assessment:
        """A generated answer, by the kind that it turns out to be."""
        question, text = evidence.question, winner.stream.text
        if winner.is_json:
            claims = in_json(winner, rivals, chose_to_call=not self._options.must_call)
            # Where the grammar left no choice, the model has said nothing to be sure of.
            return self._open(evidence, winner, rivals, claims) if claims.words else Assessment()
        choices = replies.listed_choices(question)
        if (index := replies.chosen(text, choices)) is not None:
            logprobs = evidence.probes.letters(len(choices))[2].tolist()
            return self.choice(evidence, choices, logprobs, index)[1]
        if (said_yes := replies.verdict(question, text)) is not None:
            signals = evidence.of_yes(
                None if winner.stream.reasoning else prefill, winner.attention()
            )
            yes = self.chance_of_yes(evidence, signals)
            assessment = self._assessment(evidence, "yes_no", yes if said_yes else 1 - yes, signals)
            if not said_yes:  # the signals speak for yes
                assessment["drivers"] = {n: -push for n, push in assessment["drivers"].items()}
            return assessment
        assessment = self._open(evidence, winner, rivals, in_prose(winner, rivals, question))
        assessment["calibrated"] &= bool(words.new_words(text, question))
        assessment["focus"] = self.focus("open", winner.attention())
        return assessment

    def chance_of_yes(self, evidence: Evidence, signals: Signals) -> float:
        yes = float(expit(self._pooled("yes_no", [signals])[0]))
        return min(yes, evidence.ceiling(words.asked(evidence.question)))

    def choice(
        self,
        evidence: Evidence,
        choices: Sequence[str],
        logprobs: Sequence[float],
        index: int | None = None,
    ) -> tuple[int, Assessment]:
        """The choice at `index`, or else the likeliest."""
        signals = evidence.of_choices(choices, logprobs)
        chances = softmax(self._pooled("choice", signals))
        index = int(chances.argmax()) if index is None else index
        chances = np.minimum(chances, list(map(evidence.ceiling_for_answer, choices)))
        assessment = self._assessment(evidence, "choice", float(chances[index]), signals[index])
        assessment["calibrated"] &= all(map(self.profile.formula("choice").applies_to, signals))
        # Choices compete, so what counts is a signal's lead over the other choices'.
        others = [self.profile.formula("choice").pushes(own) for own in signals]
        del others[index]
        assessment["drivers"] = {
            name: push - fmean(own[name] for own in others)
            for name, push in assessment["drivers"].items()
        }
        assessment["alternatives"] = tuple(
            Alternative(text, float(chance), dict(own.items()))
            for text, chance, own in zip(choices, chances, signals, strict=True)
        )
        return index, assessment

    def claim(
        self, evidence: Evidence, sentences: Sequence[Piece], signals: Sequence[Signals]
    ) -> Assessment:
        """Several sentences hold no more than the least likely of them does."""
        chances = expit(self._pooled("claim", signals))
        chances = np.minimum(chances, [evidence.ceiling(sentence.text) for sentence in sentences])
        weakest = int(chances.argmin())
        assessment = self._assessment(evidence, "claim", float(chances[weakest]), signals[weakest])
        assessment["calibrated"] &= len(sentences) == 1
        assessment["spans"] = tuple(
            Span(*sentence, "sentence", float(chance), dict(own.items()))
            for sentence, chance, own in zip(sentences, chances, signals, strict=True)
        )
        return assessment

    def focus(self, kind: Kind, attention: NDArray[np.float64]) -> tuple[float, ...]:
        """Each time step's share of attention, with the model's bias for certain places removed."""
        usual = self.profile.usual_attention.get(kind, ())
        if not self._matches or len(usual) != len(attention):
            return ()
        return tuple((attention / usual / (attention / usual).sum()).tolist())

    def _open(
        self, evidence: Evidence, winner: Draft, rivals: Sequence[Draft], claims: Claims
    ) -> Assessment:
        text, formula = winner.stream.text, self.profile.formula("word")
        spans = []
        for word, own in zip(claims.words, evidence.of_words(winner, claims), strict=True):
            at = word.start, word.end
            chance = min(formula.chance(own), evidence.ceiling(words.with_denial(text, *at)))
            spans.append(Span(text[word.start : word.end], *at, "word", chance, own))
        signals = evidence.of_text(winner, rivals, claims)
        if spans:
            signals["word_support"] = word_support([span.confidence for span in spans])
        # A new text is another answer, so earlier attempts can only lower its confidence.
        alone = self.profile.formula("open").log_odds(signals)
        confidence = float(expit(min(alone, self._pooled("open", [signals])[0]))) if text else 0.0
        sentences = _sentence_spans(text, claims.statements, spans)
        if winner.is_json:  # a program will act on every field, so the weakest one counts
            confidence = min([confidence, *(span.confidence for span in sentences)])
        confidence = min(confidence, evidence.ceiling_for_answer(text))
        assessment = self._assessment(evidence, "open", confidence, signals)
        assessment["calibrated"] &= 0 < len(spans) <= self.profile.longest_answer
        # Words past the end of the rivals lack their agreement, and then score too high.
        if "agreement" in formula.terms:
            assessment["calibrated"] &= all("agreement" in span.signals for span in spans)
        assessment["spans"] = tuple(sorted(spans + sentences, key=lambda s: (s.start, s.level)))
        return assessment

    def _pooled(self, kind: Kind, signals: Sequence[Signals]) -> NDArray[np.float64]:
        # Checked here, because `min` and `max` would pass over a NaN.
        for name, value in (pair for own in signals for pair in own.items()):
            if not math.isfinite(value):
                raise ModelError(f"The signal {name} is {value}, so the answer cannot be scored.")
        self._earlier[kind].append(np.array([self.profile.log_odds(kind, s) for s in signals]))
        mean: NDArray[np.float64] = np.mean(self._earlier[kind], axis=0)
        return mean

    def _assessment(
        self, evidence: Evidence, kind: Kind, confidence: float, signals: Signals
    ) -> Assessment:
        fitted = self.profile.settings
        calibrated = (
            self._matches
            and not evidence.shows_nothing
            and fitted is not None
            and fitted.cover(self._settings, kind)
            and self.profile.formula(kind).applies_to(signals)
        )
        drivers = self.profile.formula(kind).pushes(signals)
        return Assessment(
            kind=kind,
            confidence=confidence,
            calibrated=calibrated,
            signals=signals,
            drivers=drivers,
        )


def settings_of(runtime: Runtime, options: Options) -> Settings:
    return Settings(
        num_frames=runtime.model.frame_count(options.num_frames),
        quantize=runtime.quantize,
        **options.model_dump(include={"num_candidates", "temperature", "selection", "early_stop"}),
    )


def word_support(chances: Sequence[float]) -> float:
    """The log-odds that enough of an answer's words are supported, were they independent."""
    by_count = reduce(np.convolve, (np.array([1 - chance, chance]) for chance in chances))
    enough = by_count[math.ceil(RIGHT_SHARE * len(chances)) :].sum()
    return float(logit(np.clip(enough, 1e-6, 1 - 1e-6)))


def _sentence_spans(text: str, statements: Sequence[Piece], judged: Sequence[Span]) -> list[Span]:
    spans = []
    for _, start, end in statements:
        if inside := [word.confidence for word in judged if word.start < end and word.end > start]:
            spans.append(Span(text[start:end], start, end, "sentence", fmean(inside), {}))
    return spans
