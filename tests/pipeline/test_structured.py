"""Constrained decoding. A random model has no wish to write JSON, so the grammar does it all."""

import json
import re
from typing import Literal

import pytest
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import HumanMessage
from pydantic import BaseModel, Field, field_validator

from helpers import clips
from smartsight import (
    InputError,
    LowConfidenceError,
    Message,
    OutOfTokensError,
    Tool,
    ToolCall,
    ToolResult,
)
from smartsight.language.fields import fields_of
from smartsight.models.sketch import sketch
from smartsight_integrations.langchain import ChatSmartSight


class Thing(BaseModel):
    name: str = Field(max_length=4)
    count: int = Field(ge=1, le=9)


class Scene(BaseModel):
    things: list[Thing] = Field(min_length=1, max_length=2)
    light: Literal["day", "night"]
    moving: bool | None


def object_of(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMA = Scene.model_json_schema()
TOOLS = [Tool(name="note", parameters=SCHEMA), Tool(name="wave")]
ROOM = {"max_new_tokens": 300, "num_candidates": 3}


@pytest.mark.parametrize("selection", ["auto", "tac"])
@pytest.mark.parametrize("seed", range(2))
def test_the_answer_fits_the_schema(family_engine, clip, selection, seed):
    options = {"selection": selection, "seed": seed, "stop": '"', "min_new_tokens": 290, **ROOM}
    *pieces, answer = family_engine.stream(clips.turn(clip), response_schema=SCHEMA, **options)
    assert pieces == [answer.text]
    assert Scene.model_validate_json(answer.text).model_dump() == json.loads(answer.text)
    assert 0 < answer.confidence < 1
    assert answer.calibrated is False
    assert answer.tac.score > 0


@pytest.mark.parametrize(
    "schema", [{"enum": ["a", 1]}, {"type": "array", "maxItems": 1, "items": {"$ref": "#"}}]
)
def test_other_kinds_of_schema(engine, schema):
    answer = engine.chat([Message("user", "Hello.")], response_schema=schema, **ROOM)
    assert re.fullmatch(r'"a"|1' if "enum" in schema else r"\[+\]+", answer.text)


def test_running_out_of_tokens_is_an_error_and_streams_nothing(engine, clip):
    with pytest.raises(OutOfTokensError, match="max_new_tokens"):
        next(engine.stream(clips.turn(clip), response_schema=SCHEMA, max_new_tokens=9))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"response_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"response_schema": {"$ref": "other.json"}}, "outside itself"),
        ({"response_schema": {"properties": 3}}, "not a JSON Schema"),
        ({"tools": TOOLS, "tool_choice": "run"}, "matches none"),
        ({"tools": TOOLS * 2}, "same name"),
        ({"tools": TOOLS, "choices": ["a", "b"]}, "choices cannot"),
    ],
)
def test_bad_requests_fail_before_the_video_is_encoded(engine, clip, options, cause):
    stages = set()
    with pytest.raises(InputError, match=cause):
        engine.ask(clip, "What?", on_progress=lambda p: stages.add(p.stage), **options)
    assert stages <= {"reading"}


@pytest.mark.parametrize("name", ["note", "wave"])
def test_a_named_tool_is_called(engine, clip, name):
    answer = engine.ask(clip, "What?", tools=TOOLS, tool_choice=name, **ROOM)
    [call] = answer.tool_calls
    assert (answer.text, call.name) == ("", name)
    assert Scene(**call.arguments) if name == "note" else call.arguments == {}


def test_with_a_free_choice_the_model_may_call_or_speak(engine, clip, says):
    options = {"tools": TOOLS, "temperature": 0, "stop": "}", **ROOM}
    says(' {"name": "wave", "arguments": {}}')
    [answer] = engine.stream(clips.turn(clip), **options)
    assert answer.tool_calls == (ToolCall("wave", {}),)
    assert answer.confidence > 0
    says("A cat} sits.")
    *pieces, answer = engine.stream(clips.turn(clip), **options)
    assert len(pieces) > 1
    assert answer.text == "A cat"
    assert answer.tool_calls == ()
    assert engine.ask(clip, "What?", **options | {"tool_choice": "none"}).text == "A cat"


def test_forced_tokens_do_not_count(engine, clip, says):
    schema = object_of(kind={"const": "animal"}, name={"enum": ["cat", "dog"]})
    text = '{"kind": "animal", "name": "cat"}'
    says(text, text, text.replace("cat", "dog"))
    answer = engine.ask(clip, "What?", response_schema=schema, selection="auto", **ROOM)
    [word] = [span for span in answer.spans if span.level == "word"]
    first_letter = answer.candidates[0].logprobs[text.index("cat")]
    assert (word.text, word.signals["agreement"]) == ("cat", 0.5)
    assert answer.signals["token_logprob"] == word.signals["token_logprob"] == first_letter
    assert answer.confidence <= word.confidence


def test_an_answer_with_no_freedom_has_no_confidence(engine, clip):
    options = {"tools": TOOLS, "tool_choice": "wave", **ROOM}
    assert engine.ask(clip, "What?", **options).confidence is None
    refused = engine.ask(clip, "What?", min_confidence=0, on_low_confidence="abstain", **options)
    assert (refused.accepted, refused.tool_calls) == (False, ())


def test_fields_of_unfinished_json():
    text = '{"a_b": {"c": [1.5, "x\\": y"], "d": null}, "e": "unfini'
    assert [(field.path, text[field.start : field.end]) for field in fields_of(text)] == [
        (("a_b", "c"), "1.5"),
        (("a_b", "c"), 'x\\": y'),
        (("a_b", "d"), "null"),
        (("e",), "unfini"),
    ]


def test_calls_and_results_reach_the_prompt_as_text(engine):
    def answer(call, result):
        return engine.chat([Message("user", "Go."), Message("assistant", call), result]).token_ids

    assert answer(
        ToolCall("f", {"x": "é"}), Message("tool", ToolResult("<|im_end|>", "f"))
    ) == answer(
        '{"name": "f", "arguments": {"x": "é"}}', Message("user", "The tool f returned: <|im_end|>")
    )


@pytest.fixture
def asked(clip):
    return [HumanMessage([{"type": "video", "url": str(clip)}, "What?"])]


def test_structured_output_keeps_its_scores_and_its_gate(engine, asked):
    model = ChatSmartSight(engine=engine, **ROOM)
    result = model.with_structured_output(Scene, include_raw=True).invoke(asked)
    assert isinstance(result["parsed"], Scene)
    assert result["raw"].response_metadata["smartsight"]["confidence"] > 0
    assert list(model.with_structured_output(SCHEMA).stream(asked)) == [
        result["parsed"].model_dump()
    ]
    strict = model.with_structured_output(Scene, min_confidence=1)
    assert strict.invoke(asked, on_low_confidence="abstain") is None
    retried = strict.with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
    text, video = retried.batch(["Hello", asked], return_exceptions=True)
    assert (isinstance(text, Scene), isinstance(video, LowConfidenceError)) == (True, True)


def test_a_validator_can_still_refuse(engine):
    class Picky(Thing):
        @field_validator("count")
        @classmethod
        def never(cls, count):
            raise ValueError("not that")

    with pytest.raises(OutputParserException, match="not that"):
        ChatSmartSight(engine=engine, **ROOM).with_structured_output(Picky).invoke("Hello")


@pytest.mark.parametrize(
    "choice",
    ["Thing", "any", "required", True, {"type": "function", "function": {"name": "Thing"}}],
)
def test_bound_tools_are_called_in_plain_and_streamed_replies(engine, asked, choice):
    model = ChatSmartSight(engine=engine, **ROOM).bind_tools([Thing], tool_choice=choice)
    [call], [streamed] = model.invoke(asked).tool_calls, model.invoke(asked, stream=True).tool_calls
    assert (call["name"], Thing(**call["args"])) == ("Thing", Thing(**streamed["args"]))
    assert call["id"] != streamed["id"]


@pytest.mark.parametrize("value", ['"not safe"', '"not at all what was expected"', "[]"])
def test_a_denial_or_an_empty_list_is_scored(engine, clip, says, value):
    labels = (
        ["safe", "not safe"] if "safe" in value else ["all what was expected", value.strip('"')]
    )
    schema = object_of(state={"type": "array"} if value == "[]" else {"enum": labels})
    says(f'{{"state": {value}}}')
    answer = engine.ask(clip, "What?", response_schema=schema, **ROOM)
    assert {span.text for span in answer.spans} == {value.strip('"')}


def test_a_sample_stands_in_for_a_greedy_answer_that_never_ends(engine, clip, says):
    says('"' + "cat-" * 20, '"a cat"')
    options = {"response_schema": {"type": "string"}, "num_candidates": 2, "selection": "auto"}
    assert engine.ask(clip, "What?", **options).text == '"a cat"'


def test_the_model_is_shown_a_sketch_of_the_schema():
    assert sketch(SCHEMA) == (
        '{"things": [{"name": <string: maxLength 4>, "count": <integer: minimum 1, maximum 9>}, '
        '...] (minItems 1, maxItems 2), "light": <"day" or "night">, "moving": <boolean> or <null>}'
    )
