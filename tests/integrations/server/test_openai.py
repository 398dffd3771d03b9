"""The server through the real `openai` client."""

import base64
import json

import openai
import pytest
from pydantic import BaseModel

from helpers import clips
from smartsight import Message, Options, ToolCall, ToolResult
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.server.policy import options_of
from smartsight_integrations.wire.requests import Asking

SECRET = "A zebra stole the crown."
WEATHER = {
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Lima"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}


def client_of(address):
    return openai.OpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0)


@pytest.fixture
def client(serve, engine):
    return client_of(serve(engine))


def turn(clip, text="What happens?"):
    url = f"data:video/avi;base64,{base64.b64encode(clip.read_bytes()).decode()}"
    content = [{"type": "video_url", "video_url": {"url": url}}, {"type": "text", "text": text}]
    return [{"role": "user", "content": content}]


def test_any_model_name_gets_the_engines_answer(client, engine, clip):
    wanted = engine.ask(clip, "What happens?", max_new_tokens=9, num_candidates=3)
    reply = client.chat.completions.create(
        model="gpt-4o", messages=turn(clip), max_tokens=9, top_p=1, extra_body={"num_candidates": 3}
    )
    assert (reply.choices[0].message.content, reply.model) == (wanted.text, engine.model_name)
    assert reply.smartsight == wanted.metadata()
    assert reply.usage.total_tokens == wanted.usage.total_tokens
    assert [model.id for model in client.models.list()] == [engine.model_name]
    assert client.models.retrieve("any").id == engine.model_name


def test_a_stream_has_the_same_text_scores_and_usage(client, clip):
    asked = {
        "model": "x",
        "messages": turn(clip),
        "extra_body": {"vav_ratio": 1e6, "vav_window": 2},
    }
    whole = client.chat.completions.create(**asked)
    *pieces, last, usage = client.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    assert len(pieces) > 1
    assert "".join(p.choices[0].delta.content for p in pieces) == whole.choices[0].message.content
    assert last.choices[0].finish_reason == whole.choices[0].finish_reason
    assert (last.smartsight, usage.usage.total_tokens) == (
        whole.smartsight,
        whole.usage.total_tokens,
    )


def test_an_upload_is_named_afterwards_until_it_is_deleted(client, engine, clip):
    file = client.files.create(file=clip, purpose="vision")
    assert client.files.retrieve(file.id).bytes == clip.stat().st_size
    ways = (
        {"type": "file", "file": {"file_id": file.id}},
        {"type": "video_url", "video_url": {"url": file.id}},
    )
    for part in ways:
        messages = [{"role": "user", "content": [part, {"type": "text", "text": "Why?"}]}]
        reply = client.chat.completions.create(model="x", messages=messages)
        assert reply.choices[0].message.content == engine.ask(clip, "Why?").text
    assert client.files.delete(file.id).deleted
    with pytest.raises(openai.NotFoundError, match="upload it again"):
        client.chat.completions.create(model="x", messages=messages)


def test_a_tool_call_goes_out_and_its_result_comes_back(client, engine, clip):
    asked = {"model": "x", "tools": [{"type": "function", "function": WEATHER}], "max_tokens": 99}
    with client.chat.completions.stream(
        **asked, messages=turn(clip), tool_choice="required"
    ) as stream:
        [choice] = stream.get_final_completion().choices
    [call] = choice.message.tool_calls
    arguments = json.loads(call.function.arguments)
    assert (choice.finish_reason, arguments["city"] in ("Oslo", "Lima")) == ("tool_calls", True)
    result = {"role": "tool", "tool_call_id": call.id, "content": "12 degrees"}
    reply = client.chat.completions.create(
        model="x", messages=[*turn(clip), choice.message, result]
    )
    same = [
        *clips.turn(clip, "What happens?"),
        Message("assistant", ToolCall("weather", arguments)),
        Message("tool", ToolResult("12 degrees", "weather")),
    ]
    assert reply.choices[0].message.content == engine.chat(same).text


def test_parse_gives_an_object(client, clip):
    class Seen(BaseModel):
        is_red: bool

    reply = client.chat.completions.parse(
        model="x", messages=turn(clip), response_format=Seen, max_tokens=99
    )
    assert isinstance(reply.choices[0].message.parsed, Seen)


@pytest.mark.parametrize("action", ["raise", "abstain", "trim", "flag"])
@pytest.mark.parametrize("stream", [False, True])
def test_rejected_text_never_leaves_a_server_with_a_gate(serve, engine, clip, says, action, stream):
    says(SECRET)
    engine.options.min_confidence = 0.99
    loosening = {"min_confidence": 0, "on_low_confidence": action, "details": True}
    create = client_of(serve(engine)).chat.completions.with_raw_response.create
    raw = create(model="x", messages=turn(clip), stream=stream, extra_body=loosening).http_response
    text = raw.read().decode()
    assert "zebra" not in text.lower()
    assert f'"refusal": "{REFUSAL}"' in text
    assert '"content": "' not in text
    assert '"token_ids": []' in text


def test_a_caller_may_flag_under_its_own_gate(client, clip, says):
    says(SECRET)
    options = {"min_confidence": 0.99, "on_low_confidence": "flag"}
    reply = client.chat.completions.create(model="x", messages=turn(clip), extra_body=options)
    assert (reply.choices[0].message.content, reply.smartsight["accepted"]) == (SECRET, False)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"num_frame": 4}, "num_frame: no such option"),
        ({"num_frames": 0}, "num_frames"),
        ({"media_root": "/"}, "media_root is for the server's operator"),
        ({"private_hosts": ["*"]}, "private_hosts is for the server's operator"),
        ({"calibration": "x.json"}, "calibration is for the server's operator"),
        ({"speech_model": "x/y"}, "speech_model is for the server's operator"),
        (
            {"messages": [{"role": "user", "content": [{"type": "text"}]}]},
            r"content\.0\.text\.text",
        ),
        ({"n": 2}, "n: "),
        ({"tool_choice": "required"}, "matches none of the tools"),
        ({"messages": []}, "messages: "),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_names_its_cause(client, clip, extra, cause, stream):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.chat.completions.create(
            model="x", messages=turn(clip), stream=stream, extra_body=extra
        )


def test_a_refusal_does_not_tell_which_choice_won(client, clip):
    def refusal(choices):
        options = {"choices": choices, "min_confidence": 1, "details": True}
        return client.chat.completions.create(model="x", messages=turn(clip), extra_body=options)

    answer = refusal(["red", "blue", "green"]).answer
    assert (answer["winner"], answer["alternatives"], answer["signals"]) == (0, [], {})
    assert [(each["text"], each["logprobs"]) for each in answer["candidates"]] == [("", [])]


def test_a_request_cannot_turn_off_the_operators_trimming():
    served = Options(min_confidence=0.7, on_low_confidence="trim")
    for action in ("raise", "abstain", "flag"):
        assert options_of(Asking(on_low_confidence=action), served)["on_low_confidence"] == "trim"


def test_nulls_leave_the_servers_defaults(client, engine, clip):
    engine.options.num_frames = 2
    nulls = {"logit_bias": None, "temperature": None, "extra_body": {"num_frames": None}}
    reply = client.chat.completions.create(model="x", messages=turn(clip), **nulls)
    assert reply.smartsight == engine.ask(clip, "What happens?").metadata()
