"""A request's options under the operator's, and what may leave the server of an answer."""

from dataclasses import replace
from typing import Any

from smartsight import Answer, InputError, Options
from smartsight.confidence import gate
from smartsight_integrations.wire.requests import Asking, ChatRequest, FunctionTool


def options_of(body: Asking, served: Options) -> dict[str, Any]:
    """A request can tighten the operator's gate and time limit, and cannot loosen them."""
    given = body.model_dump(include=set(Options.model_fields), exclude_unset=True)
    options: dict[str, Any] = {
        name: value
        for name, value in given.items()
        if value is not None or name == "seed"  # a null seed asks for a new one
    }
    for name, stricter in (("min_confidence", max), ("min_tac", max), ("timeout_s", min)):
        limits = options.get(name), getattr(served, name)
        options[name] = stricter((limit for limit in limits if limit is not None), default=None)
    if gate.is_set(served) and served.on_low_confidence == "trim":
        options["on_low_confidence"] = "trim"  # any other would let a doubtful sentence through
    is_flagged = options.get("on_low_confidence") == "flag"
    if is_flagged and gate.is_set(served) and served.on_low_confidence != "flag":
        options["on_low_confidence"] = "abstain"
    return options | (_of_a_chat(body) if isinstance(body, ChatRequest) else {})


def _of_a_chat(body: ChatRequest) -> dict[str, Any]:
    options: dict[str, Any] = {
        "tools": [tool.function.model_dump(exclude_none=True) for tool in body.tools or ()]
    }
    for tokens in (body.max_tokens, body.max_completion_tokens):
        if tokens is not None:
            options["max_new_tokens"] = tokens
    if isinstance(choice := body.tool_choice, FunctionTool):
        options["tool_choice"] = choice.function.name
    elif choice:
        options["tool_choice"] = "any" if choice == "required" else choice
    if (form := body.response_format) and form.type != "text":
        if form.type == "json_schema" and not form.json_schema:
            raise InputError("response_format has the type json_schema, and no json_schema.")
        schema = form.json_schema.json_schema if form.json_schema else {"type": "object"}
        options["response_schema"] = schema
    return options


def as_it_may_leave(answer: Answer, on_low_confidence: str) -> Answer:
    """Rejected text is also in an answer's candidates, choices and trace."""
    if on_low_confidence == "flag" or answer.accepted is None:
        return answer
    if answer.accepted and answer.attempts == 1 and on_low_confidence != "trim":
        return answer
    blank = [replace(each, text="", opening="", token_ids=()) for each in answer.candidates]
    answer = answer.model_copy(update={"candidates": tuple(blank), "trace": None})
    if answer.accepted:
        return answer
    # The winner's place would tell the choice, and a field's path may be the model's words.
    winner = [replace(each, logprobs=(), signals={}) for each in blank[answer.winner :][:1]]
    update = {"candidates": tuple(winner), "winner": 0, "alternatives": (), "fields": {}}
    return gate.withheld(answer).model_copy(update=update | {"signals": {}, "drivers": {}})
