"""A JSON answer's booleans, enums and nulls, decided as claims and choices are.

A small model writes `true` for every boolean, and invents a value sooner than write `null`.
"""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from smartsight.confidence.assess import assess
from smartsight.confidence.signals import Subject
from smartsight.language import words
from smartsight.language.fields import Field, fields_of
from smartsight.language.schemas import Place, place_in
from smartsight.models.intent import IntentClassifier
from smartsight.models.sketch import as_json
from smartsight.options import Schema
from smartsight.pipeline import support
from smartsight.pipeline.call import Call
from smartsight.pipeline.context import Context
from smartsight.pipeline.measure import circumstances
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.reply import Decision, Reply
from smartsight.pipeline.signals import signals_of
from smartsight.trace import Statement, Trace

_MOST_FIELDS = 32
_MOST_VALUES = 16


class _Outcome(NamedTuple):
    value: str  # as JSON
    trace: Trace


def decided(reply: Reply, context: Context, probes: ModelProbes) -> Reply:
    """The reply with the likelier values, wherever the schema allows them."""
    call = context.call
    winner = reply.completions[reply.winner]
    if not winner.is_json or not context.videos:
        return reply
    if not (schema := _schema(reply, call)) or not context.grammar:
        return reply
    judge = _Judge(context, probes, call.classifier)
    text = winner.text
    decisions = []
    # From the end, so that a change moves no value that is still to come.
    for field in reversed(fields_of(text)[:_MOST_FIELDS]):
        place = place_in(schema, field.path) if field.path else None
        if place and (outcome := judge.outcome(field, place)):
            start, end = field.start - field.is_string, field.end + field.is_string
            changed = text[:start] + outcome.value + text[end:]
            if context.grammar.accepts(changed):
                text = changed
                decisions.append(Decision(field, len(outcome.value) - (end - start), outcome.trace))
    candidates = list(reply.candidates)
    candidates[reply.winner] = replace(candidates[reply.winner], text=text)
    calls = [replace(c, arguments=json.loads(text)["arguments"]) for c in reply.tool_calls]
    return replace(
        reply, candidates=tuple(candidates), tool_calls=tuple(calls), decisions=decisions[::-1]
    )


def _schema(reply: Reply, call: Call) -> Schema | None:
    """A planner that picks its own tools writes arguments that need not be about the video."""
    options = call.options
    if options.selection == "tac":
        return None
    if not call.shared.auxiliary.can_classify(options.text_model, call.control):
        return None
    if not reply.tool_calls:
        return options.response_schema
    if not options.must_call or len(options.callable_tools) > 1:
        return None
    [tool] = options.callable_tools
    # References in the parameters start from their own root.
    definitions = {key: tool.parameters.get(key, {}) for key in ("$defs", "definitions")}
    return {"properties": {"arguments": tool.parameters}, **definitions}


class _Judge:
    def __init__(self, context: Context, probes: ModelProbes, classifier: IntentClassifier) -> None:
        self._context = context
        self._call = context.call
        self._probes = probes
        self._classifier = classifier

    def outcome(self, field: Field, place: Place) -> _Outcome | None:
        """None where the model's own value stands, and is judged by its words."""
        if self._was_given(field, place):
            return None
        name = field.path[-1].replace("_", " ")
        if not field.is_string and field.text in ("true", "false"):
            return self._claim(field, place.description or name, "true", "false")
        if field.is_string and place.may_be_null:
            outcome = self._claim(field, field.statement, f'"{field.text}"', "null")
            if outcome.value == "null":
                return outcome
        if field.is_string and 1 < len(place.values) <= _MOST_VALUES:
            return self._choice(field, name, place.values)
        return None

    def _was_given(self, field: Field, place: Place) -> bool:
        """Whether the user spelt out this value, and not the others beside it."""
        values = ["true", "false"] if field.text in ("true", "false") else place.values
        asked = {word.text for word in words.content_words(self._call.question)}

        def is_asked(value: object) -> bool:
            spelt = {word.text for word in words.content_words(str(value))}
            return bool(spelt) and spelt <= asked

        return is_asked(field.text) and sum(map(is_asked, values)) <= 1

    def _claim(self, field: Field, statement: str, if_so: str, otherwise: str) -> _Outcome:
        sort = self._classifier.intent(statement).sort
        denied = None
        if sort == "absence" and not self._call.plan.grounds.by_words:
            denied = support.denied_by(self._call, statement)
        [margin] = self._probes.check([denied or statement])
        signals = {"self_check": margin}
        trace = self._trace(
            [statement],
            is_denial=bool(denied),
            kind="yes_no",
            sort="presence" if denied else sort,
            question=statement,
            signals=signals,
            statements=[Statement(text=statement, signals=signals, path=field.dotted)],
        )
        if trace.sort == "absence" and not trace.grounds.by_words:
            # The check would read it as what it denies, so the model's own value stands.
            trace = trace.model_copy(update={"said": int(field.text != "false")})
        return _Outcome(if_so if assess(trace, self._call.profile).choice else otherwise, trace)

    def _choice(self, field: Field, name: str, values: list[object]) -> _Outcome | None:
        labels = [str(value).replace("_", " ") for value in values]
        can_check = "self_check" in self._call.profile.formula("choice").terms
        can_check &= self._classifier.are_things(labels)
        if not can_check and not self._call.plan.grounds.by_words:
            return None
        texts = [f"{name}: {label}" for label in labels]
        measured = signals_of([Subject("choice", [t]) for t in texts], self._call, self._probes)
        statements = [
            Statement(text=label, signals=signals, path=field.dotted)
            for label, signals in zip(labels, measured, strict=True)
        ]
        trace = self._trace(texts, kind="choice", statements=statements)
        return _Outcome(as_json(values[assess(trace, self._call.profile).choice or 0]), trace)

    def _trace(self, asserted: list[str], is_denial: bool = False, **fields: Any) -> Trace:
        grounds = support.grounds_for(self._call, asserted)
        fields["grounds"] = grounds.model_copy(update={"is_denial": is_denial})
        return Trace(**circumstances(self._context) | fields)
