import asyncio
import base64
from functools import reduce
from operator import add

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField
from pydantic import ValidationError

from helpers import clips
from smartsight import InputError, LowConfidenceError, Message, Video
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.langchain import ChatSmartSight


def question(block):
    return [HumanMessage([block, {"type": "text", "text": "What happens?"}])]


def about(path):
    return question({"type": "video", "url": str(path)})


async def merged(chunks):
    return reduce(add, [chunk async for chunk in chunks])


CALLS = {
    "invoke": lambda model, messages: model.invoke(messages),
    "ainvoke": lambda model, messages: asyncio.run(model.ainvoke(messages)),
    "stream": lambda model, messages: reduce(add, model.stream(messages)),
    "astream": lambda model, messages: asyncio.run(merged(model.astream(messages))),
    "batch": lambda model, messages: model.batch([messages, messages])[1],
    "invoke by stream": lambda model, messages: model.invoke(messages, stream=True),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def test_every_call_carries_the_engines_answer(engine, clip, call):
    answer = engine.chat(clips.turn(clip), vav_ratio=1e6)
    reply = call(ChatSmartSight(engine=engine, vav_ratio=1e6), about(clip))

    assert reply.text == answer.text
    assert reply.response_metadata["smartsight"] == answer.metadata()
    assert reply.response_metadata["finish_reason"] == answer.finish_reason
    assert reply.usage_metadata["input_tokens"] == answer.usage.input_tokens
    assert reply.usage_metadata["output_tokens"] == len(answer.token_ids)
    assert reply.usage_metadata["input_token_details"]["cache_read"] > 0


def test_the_gate_works_through_every_call(engine, clip, call):
    strict = ChatSmartSight(engine=engine, min_confidence=1)
    with pytest.raises(LowConfidenceError):
        call(strict, about(clip))
    reply = call(strict.bind(on_low_confidence="abstain"), about(clip))
    assert (reply.text, reply.response_metadata["smartsight"]["accepted"]) == (REFUSAL, False)
    reply = call(strict.bind(min_confidence=0), about(clip))
    assert reply.response_metadata["smartsight"]["accepted"] is True


def test_an_engines_own_gate_holds_behind_the_adapter(engine, clip):
    engine.options = engine.options.updated({"min_confidence": 1})
    with pytest.raises(LowConfidenceError):
        ChatSmartSight(engine=engine).invoke(about(clip))


def test_video_block_dialects_give_one_answer(engine, clip):
    data, mime = base64.b64encode(clip.read_bytes()).decode(), {"mime_type": "video/x-msvideo"}
    blocks = [
        {"type": "video", "url": clip.as_uri()},
        {"type": "video", "path": str(clip)},
        {"type": "video", "video": str(clip)},
        {"type": "video", "base64": data, **mime},
        {"type": "video", "source_type": "base64", "data": data, **mime},
        {"type": "file", "base64": data, **mime},
        {"type": "media", "data": clip.read_bytes(), **mime},
        {"type": "video_url", "video_url": {"url": f"data:video/avi;base64,{data}"}},
    ]
    model = ChatSmartSight(engine=engine)
    wanted = engine.chat(clips.turn(clip)).metadata()
    for block in blocks:
        assert model.invoke(question(block)).response_metadata["smartsight"] == wanted


def test_roles_history_and_a_time_range(engine, clip):
    block = {"type": "video", "url": str(clip), "extras": {"start_s": "1", "end_s": 3}}
    history = [SystemMessage("Be brief."), *question(block), AIMessage("Blocks.")]
    prompt = ChatPromptTemplate([*history, ("human", "{next}")])
    reply = (prompt | ChatSmartSight(engine=engine)).invoke({"next": "Why?"})
    engine.cache.clear()
    wanted = engine.chat(
        [
            Message("system", "Be brief."),
            *clips.turn(Video(clip, start_s=1, end_s=3)),
            Message("assistant", "Blocks."),
            Message("user", "Why?"),
        ]
    )
    assert reply.response_metadata["smartsight"] == wanted.metadata()


def test_stop_reaches_the_engine(engine):
    model = ChatSmartSight(engine=engine)
    whole = model.invoke("Hello").text
    assert model.invoke("Hello", stop=[whole[5:8]]).text == whole.split(whole[5:8])[0].rstrip()


@pytest.mark.parametrize(
    "block", [{"type": "audio", "url": "a.wav"}, {"type": "video", "file_id": "abc"}]
)
def test_a_block_that_cannot_be_read_is_an_error(engine, block):
    with pytest.raises(InputError, match=block["type"]):
        ChatSmartSight(engine=engine).invoke(question(block))


def test_settings_are_checked_and_loading_is_lazy(engine):
    assert ChatSmartSight(model="not loaded yet").model == "not loaded yet"
    with pytest.raises(ValidationError, match="min_confidance"):
        ChatSmartSight(min_confidance=0.5)
    with pytest.raises(ValidationError, match="already loaded"):
        ChatSmartSight(engine=engine, model="another")


def test_the_global_cache_never_serves_an_overwritten_video(engine, tmp_path):
    model, path = ChatSmartSight(engine=engine), tmp_path / "clip.avi"
    set_llm_cache(InMemoryCache())
    try:
        first, second = (
            model.invoke(about(clips.write(path, clips.scenes(seed=seed)))) for seed in (1, 2)
        )
    finally:
        set_llm_cache(None)
    assert first.response_metadata != second.response_metadata


def test_a_copy_that_names_another_model_uses_it(checkpoints):
    first = ChatSmartSight(model=checkpoints["qwen"], temperature=0, max_new_tokens=8)
    before = first.invoke("Hello").text
    second = first.model_copy(update={"model": str(checkpoints["smolvlm"])})
    assert second.invoke("Hello").text != before == first.invoke("Hello").text


def test_fields_can_be_configured_per_call(engine, clip):
    field = ConfigurableField(id="gate")
    model = ChatSmartSight(engine=engine).configurable_fields(min_confidence=field)
    with pytest.raises(LowConfidenceError):
        model.invoke(about(clip), {"configurable": {"gate": 1}})


@pytest.mark.parametrize("method", ["batch", "abatch"])
def test_a_retried_batch_never_gives_a_rejected_input_another_answer(
    engine, clip, monkeypatch, method
):
    chat, failures = engine.chat, [OSError("once")]

    def flaky(messages, **options):
        if messages[0].parts == ("Hello",) and failures:
            raise failures.pop()
        return chat(messages, **options)

    monkeypatch.setattr(engine, "chat", flaky)
    model = ChatSmartSight(engine=engine, min_confidence=1)
    retrying = model.with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
    results = getattr(retrying, method)(["Hello", about(clip)], return_exceptions=True)
    results = asyncio.run(results) if method == "abatch" else results
    assert [type(result) for result in results] == [AIMessage, LowConfidenceError]
