"""Evidence about an answer. A signal that costs time is measured only if it is wanted."""

import math
from collections.abc import Callable, Collection, Sequence
from statistics import fmean

import numpy as np

from smartsight.confidence.claims import Claims
from smartsight.confidence.probes import Probes
from smartsight.confidence.profile import Signal, Signals
from smartsight.confidence.second_opinion import SecondOpinion
from smartsight.decoding.draft import Draft
from smartsight.decoding.prefill import Prefill
from smartsight.decoding.view import View
from smartsight.language import replies, words
from smartsight.messages import Message

# An answer with fewer words than this, such as "Red.", needs its question to mean anything.
_STANDS_ALONE_WORDS = 5
_INVENTED = 0.05


class Evidence:
    """`wanted` tells whether to measure a costly signal for a kind of answer."""

    def __init__(
        self,
        view: View,
        messages: Sequence[Message],
        question: str,
        encoder_name: str,
        wanted: Callable[[str, Signal], bool],
    ) -> None:
        self._view, self._wanted = view, wanted
        self.question = question
        self.probes = Probes(view, messages)
        self._opinion = SecondOpinion(view, encoder_name)

    @property
    def shows_nothing(self) -> bool:
        return self._view.shows_nothing

    def ceiling(self, text: str) -> float:
        """The most that this can be believed. On a blank video a model and its samples agree on
        what they invent, so the signals do not tell."""
        return _INVENTED if self.shows_nothing and words.names_a_thing(text) else 1.0

    def among(self, drafts: Sequence[Draft], name: str) -> list[float]:
        """What the selection rules compare candidates on."""
        texts = [draft.stream.text for draft in drafts]
        if name == "image_text":
            return self._opinion.matches(texts)
        if name == "agreement":
            stems = list(map(words.assertions, texts))
            return [words.agreement(own, stems[:n] + stems[n + 1 :]) for n, own in enumerate(stems)]
        tacs = [self._view.tac(draft.attention(draft.compared_tokens)) for draft in drafts]
        return [tac.score if tac else 0.0 for tac in tacs]

    def ceiling_for_answer(self, answer: str) -> float:
        return self.ceiling(as_statements(words.asked(self.question), [answer])[0])

    def of_claim(self, claim: str, check: Prefill) -> Signals:
        signals = self._attention(check.attention.cpu().double().numpy())
        signals["self_check"] = self.probes.yes_margin(check)
        if self._wanted("claim", "plausibility"):
            signals["plausibility"] = self.probes.plausibility(claim)
        return signals | self._image_text("claim", [claim])[0]

    def of_yes(self, prefill: Prefill | None, attention: np.ndarray) -> Signals:
        """For the answer being yes. `prefill` is the model about to give its verdict."""
        signals = self._attention(attention)
        if prefill:
            signals["yes_margin"] = self.probes.yes_margin(prefill)
        if self._wanted("yes_no", "self_check"):
            signals["self_check"] = self.probes.yes_margin(self.probes.ask_plainly())
        return signals | self._image_text("yes_no", [words.asked(self.question)])[0]

    def of_choices(self, choices: Sequence[str], logprobs: Sequence[float]) -> list[Signals]:
        question = words.asked(self.question)
        found: list[Signals] = [{"token_logprob": logprob} for logprob in logprobs]
        if not replies.asks_what_is_seen(question, choices):
            return found
        statements = as_statements(question, choices)
        matches = self._image_text("choice", statements)
        if not all(matches):  # the choices have to compete on the same signals
            matches = [{} for _ in choices]
        return [
            signals | self._self_check("choice", statement) | match
            for signals, statement, match in zip(found, statements, matches, strict=True)
        ]

    def of_words(self, draft: Draft, claims: Claims) -> list[Signals]:
        text = draft.stream.text
        spelt = [words.with_denial(text, word.start, word.end) for word in claims.words]
        found = []
        for word, match in zip(claims.words, self._image_text("word", spelt), strict=True):
            signals: Signals = {
                "token_logprob": sum(draft.logprobs[token] for token in word.tokens),
                "video_attention": fmean(draft.to_steps[token].sum() for token in word.tokens),
                "position": math.log(1 + max(word.tokens[0] - draft.stream.reasoning_tokens, 0)),
            }
            if word.agreement is not None:
                signals["agreement"] = word.agreement
            found.append(signals | match)
        return found

    def of_text(self, draft: Draft, rivals: Sequence[Draft], claims: Claims) -> Signals:
        statements, logprobs = self._statements(draft, claims), draft.logprobs
        if draft.is_json:
            logprobs = [logprobs[token] for word in claims.words for token in word.tokens]
        signals: Signals = {
            **self._attention(draft.attention()),
            "token_logprob": fmean(logprobs),
            "length": math.log(1 + len(claims.words)),
        }
        if rivals and not draft.is_json:  # JSON would agree on its keys
            signals["agreement"] = self.among([draft, *rivals], "agreement")[0]
        if matches := [m["image_text"] for m in self._image_text("open", statements) if m]:
            signals["image_text"] = fmean(matches)
        whole = (", " if draft.is_json else " ").join(statements)
        return signals | (self._self_check("open", whole) if statements else {})

    def _statements(self, draft: Draft, claims: Claims) -> list[str]:
        texts = [statement.text for statement in claims.statements]
        return texts if draft.is_json else as_statements(words.asked(self.question), texts)

    def _attention(self, to_steps: np.ndarray) -> Signals:
        tac = self._view.tac(to_steps)
        assert tac, "only an answer about a video has signals"
        signals: Signals = {"video_attention": float(to_steps.sum())}
        return signals if tac.normalized is None else signals | {"tac": tac.normalized}

    def _self_check(self, kind: str, statement: str) -> Signals:
        if not self._wanted(kind, "self_check"):
            return {}
        return {"self_check": self.probes.yes_margin(self.probes.check(statement))}

    def _image_text(self, kind: str, texts: Sequence[str]) -> list[Signals]:
        """The encoder reads "no dog" as "dog", so a denial gets no second opinion."""
        usable = [t for t in texts if self._wanted(kind, "image_text") and not words.is_negated(t)]
        matches = dict(zip(usable, self._opinion.matches(usable, kind == "word"), strict=True))
        return [{"image_text": matches[text]} if text in matches else {} for text in texts]


def as_statements(question: str, answers: Collection[str]) -> list[str]:
    if any(len(answer.split()) >= _STANDS_ALONE_WORDS for answer in answers):
        return list(answers)
    return [f"{question} {answer}".strip() for answer in answers]
