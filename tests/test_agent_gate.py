"""No action, answer or object gets past an agent's gate without a pass."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from helpers.scripted import Scripted
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.langchain import (
    ChatSmartSight,
    ConfidenceMiddleware,
    VideoQATool,
)

THREAD = {"configurable": {"thread_id": "1"}}
QUESTION = {"video": "door", "question": "Who?"}
ASK = ("ask_video", QUESTION)
ALARM = ("alarm", {})


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Sends an agent a message or a command, and gives its state."""

    def invoke(agent, given="Watch the door."):
        given = given if isinstance(given, Command) else {"messages": [given]}
        if request.param == "sync":
            return agent.invoke(given, THREAD)
        return asyncio.run(agent.ainvoke(given, THREAD))

    return invoke


@pytest.fixture
def alarms():
    return []


@pytest.fixture
def video(clip):
    return {"type": "video", "url": str(clip)}


@pytest.fixture
def model(engine, says):
    says("A burglar.")
    return ChatSmartSight(engine=engine, num_candidates=2, selection="auto")


@pytest.fixture
def ask_video(engine, clip, says):
    says("A burglar.")
    return VideoQATool(engine=engine, videos={"door": clip}, num_candidates=2)


@pytest.fixture
def gated(alarms):
    """Builds an agent with an alarm, and with the gate as its outermost middleware."""

    @tool
    def alarm() -> str:
        """Sound the alarm."""
        alarms.append(1)
        return "Ringing."

    def agent(planner, *tools, gate=None, inner=(), **options):
        return create_agent(
            planner,
            [*tools, alarm],
            middleware=[gate or ConfidenceMiddleware(0.5), *inner],
            checkpointer=InMemorySaver(),
            **options,
        )

    return agent


@pytest.mark.parametrize("route", ["main model", "with_fallbacks", "middleware"])
def test_a_video_in_the_system_prompt_gates_a_model_without_scores(
    gated, model, video, sure, alarms, run, route
):
    sure(0.1)
    other = Scripted.saying(ALARM, "Done.")
    planners = {"main model": other, "with_fallbacks": model.with_fallbacks([other])}
    agent = gated(
        planners.get(route, model),
        inner=[ModelFallbackMiddleware(other)] if route == "middleware" else [],
        system_prompt=SystemMessage([video, "This is the door."]),
    )
    assert run(agent)["messages"][-1].text == REFUSAL
    assert alarms == []


def test_a_named_fallback_may_answer_about_the_system_prompts_video(gated, model, video, sure, run):
    sure(0.1)
    gate = ConfidenceMiddleware(0.5, action="fallback", fallback=Scripted.saying("A postman."))
    agent = gated(model, gate=gate, system_prompt=SystemMessage([video, "This is the door."]))
    assert run(agent)["messages"][-1].text == "A postman."
