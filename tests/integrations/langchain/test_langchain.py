import asyncio
import base64
import gc
import shutil
import threading
from functools import reduce
from operator import add

import pytest
from langchain_core import exceptions
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, trim_messages
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableLambda
from pydantic import ValidationError

from helpers import clips
from helpers.checks import nearly
from helpers.marks import here_and_on_a_server, only_here, under_both_selections
from helpers.scripted import Scripted
from smartsight import InputError, LowConfidenceError, Message, Video
from smartsight.confidence.gate import REFUSAL
from smartsight.models import loading
from smartsight_integrations.langchain import ChatSmartSight

pytestmark = here_and_on_a_server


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


@under_both_selections
def test_every_call_carries_the_engines_answer(engine, clip, call):
    answer = engine.chat(clips.turn(clip), vav_ratio=1e6)
    reply = call(ChatSmartSight(engine=engine, vav_ratio=1e6), about(clip))

    assert reply.text == answer.text
    assert reply.response_metadata["smartsight"] == nearly(answer.metadata())
    assert reply.response_metadata["finish_reason"] == answer.finish_reason
    assert reply.usage_metadata["input_tokens"] == answer.usage.input_tokens
    assert reply.usage_metadata["output_tokens"] == len(answer.token_ids)
    assert reply.usage_metadata["input_token_details"]["cache_read"] > 0


@under_both_selections
def test_the_gate_works_through_every_call(engine, clip, call):
    strict = ChatSmartSight(engine=engine, min_confidence=1)
    with pytest.raises(LowConfidenceError):
        call(strict, about(clip))
    reply = call(strict.bind(on_low_confidence="abstain"), about(clip))
    assert (reply.text, reply.response_metadata["smartsight"]["accepted"]) == (REFUSAL, False)
    reply = call(strict.bind(min_confidence=0), about(clip))
    assert reply.response_metadata["smartsight"]["accepted"] is True


def test_an_engines_own_gate_holds_behind_the_adapter(engine, clip):
    engine.options = engine.options.model_copy(update={"min_confidence": 1})
    with pytest.raises(LowConfidenceError):
        ChatSmartSight(engine=engine).invoke(about(clip))


def test_video_block_dialects_give_one_answer(engine, clip):
    data, mime = base64.b64encode(clip.read_bytes()).decode(), {"mime_type": "video/x-msvideo"}
    blocks = [
        {"type": "video", "url": clip.as_uri()},
        {"type": "video", "path": str(clip)},
        {"type": "video", "file_id": str(clip)},
        {"type": "video", "video": str(clip)},
        {"type": "video", "base64": data, **mime},
        {"type": "video", "source_type": "base64", "data": data, **mime},
        {"type": "file", "base64": data, **mime},
        {"type": "video", "source_type": "url", "url": str(clip)},
        {"type": "video", "video": Video(clip)},
        {"type": "video", "video": str(clip), "fps": 2.0},
        {"type": "file", "file": {"file_data": f"data:video/avi;base64,{data}"}},
        {"type": "media", "file_uri": clip.as_uri(), **mime},
        {"type": "media", "data": clip.read_bytes(), **mime},
        {"type": "video_url", "video_url": {"url": f"data:video/avi;base64,{data}"}},
    ]
    model = ChatSmartSight(engine=engine)
    wanted = engine.chat(clips.turn(clip)).metadata()
    for block in blocks:
        assert model.invoke(question(block)).response_metadata["smartsight"] == wanted


@only_here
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
    "block", [{"type": "audio", "url": "a.wav"}, {"type": "video", "id": "abc"}]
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


@pytest.fixture
def set_global_cache():
    yield set_llm_cache
    set_llm_cache(None)


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
@pytest.mark.parametrize("is_global", [False, True])
def test_the_cache_is_keyed_on_content_and_every_setting(
    engine, profile, tmp_path, monkeypatch, set_global_cache, method, is_global
):
    cache, path, calls, chat = InMemoryCache(), tmp_path / "clip.avi", [], engine.chat
    monkeypatch.setattr(engine, "chat", lambda *a, **k: calls.append(1) or chat(*a, **k))
    set_global_cache(cache if is_global else None)
    options = profile()

    def answered_anew(**settings):
        model = ChatSmartSight(engine=engine, cache=None if is_global else cache, **settings)
        calls.clear()
        CALLS[method](model, about(path))
        return bool(calls)

    clips.write(path, clips.scenes(seed=1))
    assert [answered_anew(), answered_anew(), answered_anew(**options)] == [True, False, True]
    with pytest.raises(LowConfidenceError):
        answered_anew(min_confidence=1)
    profile("greedy")["calibration"].replace(options["calibration"])
    assert answered_anew(**options)
    clips.write(path, clips.scenes(seed=2))
    assert answered_anew()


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
    assert isinstance(results[0], AIMessage)
    assert isinstance(results[1], LowConfidenceError)


@pytest.mark.parametrize(
    "fields",
    [
        {"start_s": "{start}", "end_s": 3},
        {"extras": {"start_offset": "{start}", "end_offset": 3}},
        {"video_metadata": {"start_offset": "{start}s", "end_offset": {"seconds": 3}}},
        {"video_start": "{start}", "video_end": 3},
    ],
)
def test_a_template_fills_in_the_video_and_its_range(engine, clip, fields):
    prompt = ChatPromptTemplate(
        [("human", [{"type": "video", "url": "{video}", **fields}, "{ask}"])]
    )
    reply = (prompt | ChatSmartSight(engine=engine)).invoke(
        {"video": str(clip), "start": 1, "ask": "Why?"}
    )
    wanted = engine.ask(Video(clip, start_s=1, end_s=3), "Why?")
    assert reply.response_metadata["smartsight"] == wanted.metadata()


def test_a_frameworks_retry_draws_new_seeds_and_falls_back(engine, clip, sure, call):
    model, seeds = ChatSmartSight(engine=engine, min_confidence=0.5, seed=None), set()
    sure(0.1)
    for _ in range(2):
        with pytest.raises(exceptions.ModelError) as caught:
            call(model, about(clip))
        seeds.add(caught.value.answer.seed)
    assert (len(seeds), caught.value.is_retryable) == (2, True)
    assert call(model.with_fallbacks([Scripted.saying("Plan B.")]), about(clip)).text == "Plan B."
    sure(0.1, 0.1, 0.9)
    retrying = model.with_retry(wait_exponential_jitter=False)
    assert call(retrying, about(clip)).response_metadata["smartsight"]["accepted"]
    sure(0.1, 0.1, 0.9)
    assert call(RunnableLambda(lambda path, **_: about(path)) | retrying, clip).response_metadata[
        "smartsight"
    ]["accepted"]


@pytest.mark.parametrize(
    ("messages", "options", "kind", "retryable"),
    [
        (about("gone.mp4"), {}, exceptions.ModelInvalidRequestError, False),
        ("x" * 5000, {}, exceptions.ContextOverflowError, False),
        ("Hello", {"timeout": 1e-9}, exceptions.ModelTimeoutError, True),
    ],
)
def test_errors_say_whether_a_retry_can_help(engine, messages, options, kind, retryable):
    with pytest.raises(kind) as caught:
        ChatSmartSight(engine=engine, **options).invoke(messages)
    assert caught.value.is_retryable == retryable


@under_both_selections
def test_a_cancelled_call_stops_the_engine(engine, clip):
    started, steps = threading.Event(), []

    async def cancel_midway():
        cancelled = threading.Event()

        def pause(progress):
            steps.append(progress)
            started.set()
            cancelled.wait(30)

        task = asyncio.create_task(
            ChatSmartSight(engine=engine).ainvoke(about(clip), on_progress=pause)
        )
        await asyncio.to_thread(started.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        await engine.achat([Message("user", "Hello")])

    asyncio.run(cancel_midway())
    assert len(steps) == 1


def test_tokens_are_counted_as_the_model_sees_them(engine, clip):
    model, tools = (
        ChatSmartSight(engine=engine),
        [{"name": "wave", "parameters": {"properties": {}}}],
    )
    inline = question({"type": "video", "base64": base64.b64encode(clip.read_bytes()).decode()})
    count = model.get_num_tokens_from_messages(inline)
    assert count == model.invoke(about(clip)).usage_metadata["input_tokens"]
    with_tools = model.bind_tools(tools, tool_choice="any").invoke(inline, max_tokens=99)
    assert model.get_num_tokens_from_messages(inline, tools) > count
    assert with_tools.usage_metadata["input_tokens"] > count
    assert trim_messages(inline, max_tokens=count, token_counter=model) == inline
    assert model.get_num_tokens("<|im_end|>") == len("<|im_end|>")


def test_the_profile_and_tracing_need_no_weights(checkpoints, monkeypatch):
    monkeypatch.delattr(loading, "load")
    model = ChatSmartSight(model=checkpoints["qwen"], max_tokens=7, stop=["x"], token="hf_secret")
    assert (model.profile["max_input_tokens"], model.profile["video_inputs"]) == (4096, True)
    params = model._get_ls_params()
    assert params["ls_provider"] == "smartsight"
    assert params["ls_max_tokens"] == 7
    assert params["ls_stop"] == ["x"]
    assert "hf_secret" not in f"{model!r} {model._get_invocation_params()} {model._serialized}"


def test_configured_copies_load_the_model_once(checkpoints, tmp_path, monkeypatch):
    loads, load = [], loading.load
    monkeypatch.setattr(loading, "load", lambda *arguments: loads.append(1) or load(*arguments))
    model = ChatSmartSight(
        model=shutil.copytree(checkpoints["qwen"], tmp_path / "copy"), max_tokens=2
    )
    configured = model.configurable_fields(temperature=ConfigurableField(id="heat"))
    for heat in (0, 1):
        configured.invoke("Hello", {"configurable": {"heat": heat}})
        gc.collect()
    assert len(loads) == 1
