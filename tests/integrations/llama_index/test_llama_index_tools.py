"""`SmartSightLLM` with schemas, tools, agents and chat engines."""

import asyncio
from typing import Literal

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock
from llama_index.core.prompts import ChatPromptTemplate
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel
from test_llama_index import CHATS, call

from helpers.marks import here_and_on_a_server
from smartsight import InputError, LowConfidenceError, SmartSight, ToolCall, ToolResult
from smartsight.messages import videos_in
from smartsight_integrations.llama_index import SmartSightLLM

pytestmark = here_and_on_a_server


class Scene(BaseModel):
    colour: Literal["red", "green"]


def paint(colour: Literal["red", "green"]) -> str:
    """Paint the wall."""
    return f"It is {colour} now."


@pytest.fixture
def llm(engine):
    return SmartSightLLM(engine=engine, max_new_tokens=80)


@pytest.fixture
def asked(clip):
    return ChatMessage(blocks=[VideoBlock(path=clip), TextBlock(text="Which colour?")])


@pytest.fixture
def prompts(monkeypatch):
    real, seen = SmartSight.stream, []
    monkeypatch.setattr(SmartSight, "stream", lambda s, m, **o: seen.append(m) or real(s, m, **o))
    return seen


@pytest.mark.parametrize("method", CHATS)
def test_a_structured_llm_keeps_the_video_the_scores_and_the_gate(llm, asked, method):
    response = call(llm.as_structured_llm(Scene), method, [asked])
    assert isinstance(response.raw, Scene)
    assert response.additional_kwargs["smartsight"]["confidence"] is not None
    gate = {"min_confidence": 1, "on_low_confidence": "abstain"}
    assert call(llm.as_structured_llm(Scene), method, [asked], **gate).raw is None


def test_structured_predict(llm, asked):
    prompt = PromptTemplate("Name a {thing}.")
    wanted = llm.structured_predict(Scene, prompt, thing="colour")
    assert isinstance(wanted, Scene)
    assert asyncio.run(llm.astructured_predict(Scene, prompt, thing="colour")) == wanted
    assert list(llm.stream_structured_predict(Scene, prompt, thing="colour")) == [wanted]
    gate = {"min_confidence": 1, "on_low_confidence": "flag"}
    with pytest.raises(LowConfidenceError):
        llm.structured_predict(Scene, ChatPromptTemplate([asked]), gate)


def test_a_required_tool_is_called_with_valid_arguments(llm, asked, says):
    tools = [FunctionTool.from_defaults(paint)]
    assert llm.predict_and_call(tools, asked, tool_required=True).response.startswith("It is ")
    says("No need.")
    with pytest.raises(InputError, match="called no tool"):
        llm.predict_and_call(tools, asked)


def test_a_function_agent_keeps_the_video_through_a_tool_call(llm, asked, says, prompts):
    def paint_then_speak(colour: Literal["red", "green"]) -> str:
        says("Painted.")
        return paint(colour)

    async def run():
        tool = FunctionTool.from_defaults(paint_then_speak, "paint")
        return await FunctionAgent(llm=llm, tools=[tool], initial_tool_choice="paint").run(asked)

    response = asyncio.run(run()).response
    assert response.content == "Painted."
    assert response.additional_kwargs["smartsight"]["confidence"] is not None
    *_, made, result = prompts[-1]
    assert isinstance(tool_call := made.parts[-1], ToolCall)
    assert result.parts == (ToolResult(paint(**tool_call.arguments)),)
    assert len(videos_in(prompts[-1])) == 1


def test_a_react_agent_and_a_chat_engine_keep_a_video_from_the_user(llm, asked, says, prompts):
    async def run():
        return await ReActAgent(llm=llm, tools=[paint]).run(asked)

    says("Thought: I see.\nAnswer: Green.")
    assert str(asyncio.run(run())) == "Green."
    chat = SimpleChatEngine.from_defaults(
        llm=llm, chat_history=[asked, ChatMessage("Green.", role="assistant")]
    )
    assert "Green." in "".join(chat.stream_chat("Are you sure?").response_gen)
    assert [len(videos_in(prompt)) for prompt in prompts] == [1, 1]
