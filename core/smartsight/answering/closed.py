"""Answers that are read off the model's next token: a choice, or a verdict on a claim."""

from collections.abc import Sequence

import numpy as np

from smartsight.answer import Answer, Candidate, Usage
from smartsight.confidence.assessor import Assessment, Assessor
from smartsight.confidence.signals import Evidence
from smartsight.decoding.prefill import Prefill
from smartsight.decoding.view import View
from smartsight.errors import InputError
from smartsight.language import replies, words
from smartsight.messages import Message, last_question, with_more
from smartsight.models.instructions import as_plain_turns
from smartsight.options import Options


def choose(
    view: View, messages: Sequence[Message], options: Options, assessor: Assessor, seed: int
) -> Answer:
    """Each choice is a candidate of one token, its letter."""
    messages = with_more(as_plain_turns(messages), replies.offer(options.choices))
    view.check_fits(messages)
    evidence = Evidence(
        view, messages, last_question(messages), assessor.profile.encoder, assessor.wanted
    )
    prefill, tokens, logprobs = evidence.probes.letters(len(options.choices))
    # One-token answers share their attention, so the paper's rule leaves the most probable.
    winner, assessment = int(logprobs.argmax()), Assessment(kind="choice")
    if view.videos:
        fixed = winner if options.selection == "tac" else None
        winner, assessment = assessor.choice(evidence, options.choices, logprobs.tolist(), fixed)
    candidates = [
        _candidate(view, prefill, text, (token,), (logprob,))
        for text, token, logprob in zip(options.choices, tokens, logprobs.tolist(), strict=True)
    ]
    return _answer(view, prefill, candidates, winner, assessment, seed)


def verify(
    view: View, messages: Sequence[Message], claim: str, assessor: Assessor, seed: int
) -> Answer:
    sentences = words.sentences(claim)
    if not sentences:
        raise InputError(f"The claim {claim!r} states nothing.")
    evidence = Evidence(
        view, messages, last_question(messages), assessor.profile.encoder, assessor.wanted
    )
    view.check_fits(evidence.probes.check_prompt(max((s.text for s in sentences), key=len)))
    signals = []
    for sentence in sentences:
        check = evidence.probes.check(sentence.text)
        signals.append(evidence.of_claim(sentence.text, check))
    candidate = _candidate(view, check, claim, (), ())
    assessment = assessor.claim(evidence, sentences, signals)
    if len(sentences) == 1:
        assessment["focus"] = assessor.focus("claim", np.array(candidate.frame_attention))
    return _answer(view, check, [candidate], 0, assessment, seed)


def chance_of_yes(view: View, messages: Sequence[Message], assessor: Assessor) -> float:
    view.check_fits(messages)
    evidence = Evidence(
        view, messages, last_question(messages), assessor.profile.encoder, assessor.wanted
    )
    prefill = view.prefill(messages, "")
    signals = evidence.of_yes(prefill, prefill.attention.cpu().double().numpy())
    return assessor.chance_of_yes(evidence, signals)


def _candidate(
    view: View, prefill: Prefill, text: str, tokens: tuple[int, ...], logprobs: tuple[float, ...]
) -> Candidate:
    attention = prefill.attention.cpu().double().numpy()
    tac = view.tac(attention)
    return Candidate(
        text, tokens, logprobs, tac, tac, None, tuple(attention.tolist()), text, "stop", {}
    )


def _answer(
    view: View,
    prefill: Prefill,
    candidates: Sequence[Candidate],
    winner: int,
    assessment: Assessment,
    seed: int,
) -> Answer:
    return Answer(
        text=candidates[winner].text,
        tac=candidates[winner].tac,
        seed=seed,
        finish_reason="stop",
        usage=Usage(
            input_tokens=len(prefill.prompt),
            cached_input_tokens=prefill.cached_tokens,
            output_tokens=1,
        ),
        candidates=tuple(candidates),
        winner=winner,
        **view.shown(),
        **assessment,
    )
