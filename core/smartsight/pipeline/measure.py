"""A reply becomes a trace: its kind is found, and its parts are measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smartsight.answer import Answer
from smartsight.confidence.signals import Subject
from smartsight.language import replies, words
from smartsight.language.words import Piece
from smartsight.messages import has_earlier_turns
from smartsight.pipeline import support
from smartsight.pipeline.call import Call, settings_of
from smartsight.pipeline.completion import Completion
from smartsight.pipeline.context import Context
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.reply import Reply
from smartsight.pipeline.signals import signals_of, statements_of
from smartsight.pipeline.subjects import in_json, in_prose
from smartsight.trace import Statement, Trace

_Fields = dict[str, Any]  # those of a `Trace` that depend on its kind


def measure(
    reply: Reply, context: Context, probes: ModelProbes, earlier: Sequence[Answer]
) -> Trace | None:
    """None if there is nothing to be sure of: no video, or JSON that the grammar forced whole."""
    call = context.call
    if not context.videos or not (fields := _by_kind(reply, context, probes)):
        return None
    winner = reply.candidates[reply.winner]
    grounds = call.plan.grounds
    if grounds.by_words:
        grounds = support.grounds_for(call, _asserted(fields, call))
        is_prose = fields["kind"] == "open" and not fields.get("is_json")
        # The lines of an overview were not found for the question, so none is more to the point.
        if is_prose and any(passage.relevance for _, passage in call.plan.passages):
            to_the_point = support.responsiveness(call, winner.text)
            implied = tuple(chance * to_the_point for chance in grounds.support)
            grounds = grounds.model_copy(update={"support": implied})
    fields = circumstances(context) | fields
    fields["grounds"] = grounds
    return Trace(
        question=call.question,
        text=winner.text,
        token_ids=winner.token_ids,
        logprobs=winner.logprobs,
        frame_attention=winner.frame_attention,
        sort=call.plan.sort,
        missing=call.plan.missing,
        earlier=tuple(a.trace.model_copy(update={"earlier": ()}) for a in earlier if a.trace),
        **fields,
    )


def circumstances(context: Context) -> _Fields:
    """The fields of a trace that say what was seen, and by which model."""
    call = context.call
    return {
        "weights": call.shared.model.fingerprint,
        "settings": settings_of(call.shared, call.options),
        "videos": len(context.videos),
        "has_earlier_turns": has_earlier_turns(call.conversation),
        "is_constrained": call.options.is_constrained,
        "had_text": bool(call.plan.passages),
        "grounds": call.plan.grounds,
        "is_featureless": sum(v.is_featureless for v in context.videos) == len(context.media),
    }


def _asserted(fields: _Fields, call: Call) -> list[str]:
    """The statements that the lines have to support."""
    if fields["kind"] == "yes_no":
        return [call.plan.statement or words.asked(call.question)]
    parts = fields["sentences" if fields["kind"] == "open" else "statements"]
    if fields["kind"] == "claim" or fields.get("is_json"):
        return [part.text for part in parts]
    return [support.with_its_question(part.text, call.question) for part in parts]


def _by_kind(reply: Reply, context: Context, probes: ModelProbes) -> _Fields | None:
    call = context.call
    if call.task == "claim" or call.plan.missing:
        return _claim(reply, call, probes)
    if call.plan.replies and call.plan.replies.is_verdict:  # the likelier side is picked later
        return _yes_no(reply, call, probes, said_yes=None)
    if call.plan.replies or call.task == "yes":  # a time is as sure as the thing that it is of
        return _yes_no(reply, call, probes, said_yes=True)
    if call.options.choices:
        logprobs = [candidate.logprobs[0] for candidate in reply.candidates]
        # The paper takes the likeliest letter. Otherwise the profile picks, from all the signals.
        said = reply.winner if call.options.selection == "tac" else None
        return _choice(call.options.choices, logprobs, said, call, probes)
    if reply.completions[reply.winner].is_json:
        return _json(reply, call, probes)
    return _written(reply, context, probes)


def _written(reply: Reply, context: Context, probes: ModelProbes) -> _Fields:
    """Prose is judged by the kind that it turns out to be."""
    call = context.call
    text = reply.candidates[reply.winner].text
    listed = replies.listed_choices(call.question)
    if (said := replies.chosen(text, listed)) is not None:
        _, _, letter_logprobs = probes.letters(len(listed))
        return _choice(listed, letter_logprobs, said, call, probes)
    said_yes = replies.verdict(text)
    says_more = bool(words.new_words(text, call.question))
    if said_yes is None or (says_more and not call.plan.may_be_yes_no):
        return _prose(reply, call, probes)
    fields = _yes_no(reply, call, probes, said_yes)
    if says_more and not call.plan.grounds.by_words:
        about = {"question": call.question, "text": text, **circumstances(context)}
        fields["detail"] = Trace(**about, **_prose(reply, call, probes))
    return fields


def _claim(reply: Reply, call: Call, probes: ModelProbes) -> _Fields:
    missing = call.plan.missing
    [sentence] = [Piece(missing, 0, 0)] if missing else words.sentences(call.claim)
    attention = np.array(reply.candidates[0].frame_attention)
    subject = Subject("claim", [call.plan.statement or sentence.text], attention=attention)
    return {"kind": "claim", "statements": statements_of([(sentence, subject)], call, probes)}


def _yes_no(reply: Reply, call: Call, probes: ModelProbes, said_yes: bool | None) -> _Fields:
    """The signals speak for yes, whichever the model said."""
    said = None if said_yes is None else int(said_yes)
    attention = np.array(reply.candidates[reply.winner].frame_attention)
    if statement := call.plan.statement:
        claim = Piece(statement, 0, 0), Subject("claim", [statement], attention=attention)
        [checked] = statements_of([claim], call, probes)
        return {"kind": "yes_no", "said": said, "signals": checked.signals, "statements": [checked]}
    subject = Subject(
        "yes_no",
        [words.asked(call.question)],
        attention=attention,
        verdict_logits=None if reply.reasoning else reply.first_logits,
    )
    [signals] = signals_of([subject], call, probes)
    return {"kind": "yes_no", "said": said, "signals": signals}


def _choice(
    choices: Sequence[str],
    logprobs: Sequence[float],
    said: int | None,
    call: Call,
    probes: ModelProbes,
) -> _Fields:
    sort = call.plan.sort
    # The choice that fits the video best need not be the answer to any other sort of question.
    can_check = call.plan.are_choices_things and sort in ("general", "presence", "absence")
    question = words.asked(replies.without_choices(call.question))
    statements = [f"{question} {choice}" if sort == "presence" else choice for choice in choices]
    parts = [
        (Piece(choice, 0, 0), Subject("choice", [text] if can_check else [], logprobs=[logprob]))
        for choice, text, logprob in zip(choices, statements, logprobs, strict=True)
    ]
    return {"kind": "choice", "said": said, "statements": statements_of(parts, call, probes)}


def _prose(reply: Reply, call: Call, probes: ModelProbes) -> _Fields:
    if call.plan.grounds.by_words:  # the frames have no say in its words
        sentences = words.sentences(reply.candidates[reply.winner].text)
        return {"kind": "open", "sentences": [Statement(**s._asdict()) for s in sentences]}
    subjects = in_prose(reply.completions[reply.winner], _rivals(reply), call)
    return {
        "kind": "open",
        "statements": statements_of(subjects.words, call, probes),
        "sentences": [Statement(**sentence._asdict()) for sentence in subjects.sentences],
        "signals": signals_of([subjects.whole], call, probes)[0],
    }


def _json(reply: Reply, call: Call, probes: ModelProbes) -> _Fields | None:
    decided = [decision.field for decision in reply.decisions]
    subjects = in_json(reply.completions[reply.winner], _rivals(reply), decided)
    if not subjects.words and not decided:
        return None

    def moved(statement: Statement) -> Statement:
        """To its place in the text that has the decided values."""
        by = sum(d.growth for d in reply.decisions if d.field.start < statement.start)
        return statement.model_copy(
            update={"start": statement.start + by, "end": statement.end + by}
        )

    values = zip(subjects.sentences, subjects.paths, strict=True)
    return {
        "kind": "open",
        "is_json": True,
        "statements": list(map(moved, statements_of(subjects.words, call, probes))),
        "sentences": [moved(Statement(**value._asdict(), path=path)) for value, path in values],
        "signals": signals_of([subjects.whole], call, probes)[0] if subjects.words else {},
        "decisions": [decision.trace for decision in reply.decisions],
    }


def _rivals(reply: Reply) -> list[Completion]:
    winner = reply.completions[reply.winner]
    return [c for c in reply.completions if c is not winner and not c.stream.is_reasoning]
