import asyncio
import io
import pickle
import shutil

import pytest
from llama_index.core import PromptTemplate, get_response_synthesizer
from llama_index.core.callbacks import CallbackManager, TokenCountingHandler
from llama_index.core.llms import ChatMessage, DocumentBlock, TextBlock, VideoBlock
from pydantic import ValidationError

from helpers import clips
from helpers.marks import here_and_on_a_server, under_both_selections
from smartsight import InputError, LowConfidenceError, Message
from smartsight.confidence.gate import REFUSAL
from smartsight.models import loading
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.llama_index import SmartSightLLM

pytestmark = here_and_on_a_server


def question(block):
    return [ChatMessage(role="user", blocks=[block, TextBlock(text="What happens?")])]


def last(responses):
    """The final response of a stream, after checking that the deltas add up to it."""
    responses = list(responses)
    final = responses[-1]
    text = final.message.content if hasattr(final, "message") else final.text
    assert "".join(response.delta for response in responses) == text
    return final


async def alast(stream):
    return last([response async for response in await stream])


def call(llm, method, *arguments, **options):
    result = getattr(llm, method)(*arguments, **options)
    if method.startswith("astream"):
        return asyncio.run(alast(result))
    if method.startswith("stream"):
        return last(result)
    return asyncio.run(result) if method.startswith("a") else result


CHATS = ["chat", "achat", "stream_chat", "astream_chat"]


@pytest.mark.parametrize("method", CHATS)
@under_both_selections
def test_every_chat_carries_the_engines_answer(engine, clip, method):
    answer = engine.chat(clips.turn(clip), vav_ratio=1e6)
    counter = TokenCountingHandler(tokenizer=str.split)
    llm = SmartSightLLM(engine=engine, vav_ratio=1e6, callback_manager=CallbackManager([counter]))
    response = call(llm, method, question(VideoBlock(path=clip)))

    assert response.message.content == answer.text
    assert response.additional_kwargs["smartsight"] == answer.metadata()
    assert response.message.additional_kwargs == {"smartsight": answer.metadata()}
    assert response.raw.candidates == answer.candidates
    assert response.additional_kwargs["total_tokens"] == answer.usage.total_tokens
    assert counter.prompt_llm_token_count == answer.usage.input_tokens
    assert counter.completion_llm_token_count == answer.usage.output_tokens


@pytest.mark.parametrize("method", CHATS)
@under_both_selections
def test_the_gate_works_through_every_chat(engine, clip, method):
    llm, messages = SmartSightLLM(engine=engine, min_confidence=1), question(VideoBlock(path=clip))
    with pytest.raises(LowConfidenceError):
        call(llm, method, messages)
    response = call(llm, method, messages, on_low_confidence="abstain")
    assert response.message.content == REFUSAL
    assert response.additional_kwargs["smartsight"]["accepted"] is False
    assert call(llm, method, messages, min_confidence=0).raw.accepted is True


@pytest.mark.parametrize("method", ["complete", "acomplete", "stream_complete", "astream_complete"])
def test_completions_answer_text(engine, method):
    response = call(SmartSightLLM(engine=engine), method, "Hello.")
    assert response.text == engine.chat([Message("user", "Hello.")]).text
    assert response.additional_kwargs["smartsight"]["confidence"] is None


def test_every_kind_of_video_block_gives_one_answer(engine, clip):
    data = clip.read_bytes()
    blocks = [
        VideoBlock(url=clip.as_uri()),
        VideoBlock(video=data),
        VideoBlock(video=io.BytesIO(data)),
        VideoBlock(url=VideoBlock(path=clip).inline_url()),
    ]
    wanted = engine.chat(clips.turn(clip)).metadata()
    for block in blocks:
        assert SmartSightLLM(engine=engine).chat(question(block)).raw.metadata() == wanted


def test_it_serves_as_the_llm_of_stock_parts(engine):
    llm = SmartSightLLM(engine=engine, system_prompt="Be brief.")
    wanted = engine.chat([Message("system", "Be brief."), Message("user", "Hello, you.")]).text
    assert llm.predict(PromptTemplate("Hello, {name}."), name="you") == wanted
    assert (llm.metadata.context_window, llm.metadata.num_output) == (4096, 24)
    synthesizer = get_response_synthesizer(llm=llm)
    assert synthesizer.get_response("What?", ["Context."]) not in ("", "Empty Response")


@pytest.mark.parametrize("block", [DocumentBlock(data=b"text"), VideoBlock()])
def test_a_block_that_cannot_be_read_is_an_error(engine, block):
    with pytest.raises(InputError, match=type(block).__name__):
        SmartSightLLM(engine=engine).chat(question(block))


def test_a_misspelt_setting_is_refused():
    with pytest.raises(ValidationError, match="min_confidance"):
        SmartSightLLM(min_confidance=0.5)


def test_a_pickled_llm_keeps_its_model_and_settings(engine):
    llm = SmartSightLLM(engine=engine)
    assert pickle.loads(pickle.dumps(llm)).complete("Hi.").text == llm.complete("Hi.").text


def test_two_adapters_on_one_model_share_its_weights_and_cache(checkpoints, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoints["smolvlm"], tmp_path / "copy")
    loads, load = [], loading.load
    monkeypatch.setattr(loading, "load", lambda *arguments: loads.append(1) or load(*arguments))
    ours = SmartSightLLM(model=folder, temperature=0).get_engine()
    theirs = ChatSmartSight(model=f"{folder}/.").get_engine()
    assert len(loads) == 1
    assert ours.cache is theirs.cache


def test_metadata_needs_no_weights(checkpoints, tmp_path):
    (tmp_path / "config.json").write_bytes((checkpoints["qwen"] / "config.json").read_bytes())
    assert SmartSightLLM(model=tmp_path).metadata.context_window == 4096
