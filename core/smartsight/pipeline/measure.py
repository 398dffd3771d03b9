"""A reply becomes a trace: its kind is found, and each signal is measured on it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from smartsight.answer import Answer
from smartsight.confidence.signals import SIGNALS, Signal, Subject
from smartsight.errors import ModelError
from smartsight.language import replies, words
from smartsight.language.words import Piece
from smartsight.pipeline import support
from smartsight.pipeline.call import Call, settings_of
from smartsight.pipeline.context import Context
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.reply import Reply
from smartsight.pipeline.subjects import in_json, in_prose
from smartsight.trace import Signals, Statement, Trace

_Fields = dict[str, Any]  # those of a `Trace` that depend on its kind


def measure(
    reply: Reply, context: Context, probes: ModelProbes, earlier: Sequence[Answer]
) -> Trace | None:
    """None if there is nothing to be sure of: no video, or JSON that the grammar forced whole."""
    call = context.call
    if not context.videos or not (fields := _by_kind(reply, call, probes)):
        return None
    winner = reply.candidates[reply.winner]
    grounds = call.plan.grounds
    if grounds.by_words:
        passages = [passage for _, passage in call.plan.passages]
        implied, conflict = support.judge(call, passages, _asserted(fields, call))
        # The lines of an overview were not found for the question, so none is more to the point.
        if (
            fields["kind"] == "open"
            and not fields.get("is_json")
            and any(p.relevance for p in passages)
        ):
            to_the_point = support.responsiveness(call, winner.text)
            implied = tuple(chance * to_the_point for chance in implied)
        grounds = grounds.model_copy(update={"support": implied, "conflict": conflict})
    return Trace(
        question=call.question,
        text=winner.text,
        token_ids=winner.token_ids,
        logprobs=winner.logprobs,
        frame_attention=winner.frame_attention,
        weights=call.shared.model.fingerprint,
        settings=settings_of(call.shared, call.options),
        videos=len(context.videos),
        is_constrained=call.options.is_constrained,
        had_text=bool(call.plan.passages),
        grounds=grounds,
        is_featureless=sum(video.is_featureless for video in context.videos) == len(context.media),
        earlier=tuple(a.trace.model_copy(update={"earlier": ()}) for a in earlier if a.trace),
        **fields,
    )


def _asserted(fields: _Fields, call: Call) -> list[str]:
    """The statements that the lines have to support."""
    if fields["kind"] == "yes_no":
        return [call.plan.statement or words.asked(call.question)]
    parts = fields["sentences" if fields["kind"] == "open" else "statements"]
    if fields["kind"] == "claim" or fields.get("is_json"):
        return [part.text for part in parts]
    return [support.with_its_question(part.text, call.question) for part in parts]


def _by_kind(reply: Reply, call: Call, probes: ModelProbes) -> _Fields | None:
    if call.plan.replies and call.plan.replies.is_verdict:  # the likelier side is picked later
        return _yes_no(reply, call, probes, said_yes=None)
    if call.plan.replies:  # a time is as sure as the thing that it is the time of
        return _yes_no(reply, call, probes, said_yes=True)
    if call.task == "claim":
        return _claim(reply, call, probes)
    if call.task == "yes":
        return _yes_no(reply, call, probes, said_yes=True)
    if call.options.choices:
        logprobs = [candidate.logprobs[0] for candidate in reply.candidates]
        # The paper takes the likeliest letter. Otherwise the profile picks, from all the signals.
        said = reply.winner if call.options.selection == "tac" else None
        return _choice(call.options.choices, logprobs, said, call, probes)
    # A written answer is judged by the kind that it turns out to be.
    winner = reply.completions[reply.winner]
    if not winner.is_json:
        listed = replies.listed_choices(call.question)
        if (said := replies.chosen(winner.text, listed)) is not None:
            _, _, letter_logprobs = probes.letters(len(listed))
            return _choice(listed, letter_logprobs, said, call, probes)
        if (said_yes := replies.verdict(call.question, winner.text)) is not None:
            return _yes_no(reply, call, probes, said_yes)
    return _open(reply, call, probes)


def _claim(reply: Reply, call: Call, probes: ModelProbes) -> _Fields:
    parts = [
        (
            sentence,
            Subject(
                "claim",
                [call.plan.statement or sentence.text],
                attention=np.array(check.frame_attention),
            ),
        )
        for sentence, check in zip(words.sentences(call.claim), reply.candidates, strict=True)
    ]
    return {"kind": "claim", "statements": _statements(parts, call, probes)}


def _yes_no(reply: Reply, call: Call, probes: ModelProbes, said_yes: bool | None) -> _Fields:
    """The signals speak for yes, whichever the model said."""
    subject = Subject(
        "yes_no",
        [words.asked(call.question)],
        attention=np.array(reply.candidates[reply.winner].frame_attention),
        verdict_logits=None if reply.reasoning else reply.first_logits,
    )
    [signals] = _signals([subject], call, probes)
    said = None if said_yes is None else int(said_yes)
    return {"kind": "yes_no", "said": said, "signals": signals}


def _choice(
    choices: Sequence[str],
    logprobs: Sequence[float],
    said: int | None,
    call: Call,
    probes: ModelProbes,
) -> _Fields:
    question = words.asked(call.question)
    can_check = replies.asks_what_is_seen(question, choices)
    statements = replies.as_statements(question, choices)
    parts = [
        (Piece(choice, 0, 0), Subject("choice", [text] if can_check else [], logprobs=[logprob]))
        for choice, text, logprob in zip(choices, statements, logprobs, strict=True)
    ]
    return {"kind": "choice", "said": said, "statements": _statements(parts, call, probes)}


def _open(reply: Reply, call: Call, probes: ModelProbes) -> _Fields | None:
    winner = reply.completions[reply.winner]
    if call.plan.grounds.by_words and not winner.is_json:  # the frames have no say in its words
        sentences = words.sentences(reply.candidates[reply.winner].text)
        return {"kind": "open", "sentences": [Statement(**s._asdict()) for s in sentences]}
    rivals = [c for c in reply.completions if c is not winner and not c.stream.is_reasoning]
    subjects = (
        in_json(winner, rivals) if winner.is_json else in_prose(winner, rivals, call.question)
    )
    if winner.is_json and not subjects.words:
        return None
    return {
        "kind": "open",
        "is_json": winner.is_json,
        "statements": _statements(subjects.words, call, probes),
        "sentences": [Statement(**sentence._asdict()) for sentence in subjects.sentences],
        "signals": _signals([subjects.whole], call, probes)[0],
    }


def _statements(
    parts: Sequence[tuple[Piece, Subject]], call: Call, probes: ModelProbes
) -> list[Statement]:
    measured = _signals([subject for _, subject in parts], call, probes)
    return [
        Statement(**piece._asdict(), signals=signals)
        for (piece, _), signals in zip(parts, measured, strict=True)
    ]


def _signals(subjects: Sequence[Subject], call: Call, probes: ModelProbes) -> list[Signals]:
    """Every wanted signal of each subject. The subjects are of one kind."""
    found: list[Signals] = [{} for _ in subjects]
    for signal in SIGNALS.values():
        if not subjects or not _is_wanted(signal, subjects[0], call):
            continue
        for signals, value in zip(found, signal.measure_all(subjects, probes), strict=True):
            if value is None:
                continue
            if not math.isfinite(value):  # `min` and `max` would pass over a NaN
                raise ModelError(f"The signal {signal.name} is {value}, so there is no score.")
            signals[signal.name] = float(value)
    return found


def _is_wanted(signal: Signal, subject: Subject, call: Call) -> bool:
    if subject.kind not in signal.kinds:
        return False
    if subject.kind not in signal.costly_kinds or call.options.all_signals:
        return True
    grounds = call.plan.grounds
    if grounds.by_words or grounds.certainty is not None:
        return False
    if grounds.windows and subject.kind in ("claim", "yes_no"):
        return signal.name == "self_check"
    # The paper's method is promised at the paper's cost, unless a profile was made for it.
    fitted_for_tac = call.profile.settings and call.profile.settings.selection == "tac"
    if subject.kind in ("open", "word") and call.options.selection == "tac" and not fitted_for_tac:
        return False
    return signal.name in call.profile.formula(subject.kind).terms
