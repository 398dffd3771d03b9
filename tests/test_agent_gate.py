"""No action, answer or object gets past an agent's gate without a pass."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelFallbackMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock
from pydantic import BaseModel

from helpers import agents
from helpers.scripted import Scripted
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.langchain import (
    ChatSmartSight,
    ConfidenceMiddleware,
    VerifyClaimTool,
    VideoQATool,
)
from smartsight_integrations.llama_index import SmartSightLLM

run = agents.run
THREAD = agents.THREAD
QUESTION = {"video": "door", "question": "Who?"}
ASK = ("ask_video", QUESTION)
ALARM = ("alarm", {})
REPORT = ("Report", {"is_intruder": True})


class Report(BaseModel):
    is_intruder: bool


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


def edit_to(name, arguments):
    decision = {"type": "edit", "edited_action": {"name": name, "args": arguments}}
    return Command(resume={"decisions": [decision]})


@pytest.mark.parametrize(("confidence", "fired"), [(0.1, []), (0.9, [1])])
def test_an_allowed_call_that_is_edited_into_an_action_needs_a_pass(
    gated, ask_video, sure, alarms, run, confidence, fired
):
    @tool
    def note() -> str:
        """Take a note."""
        return "Noted."

    sure(confidence)
    agent = gated(
        Scripted.saying(ASK, ("note", {}), "Done."),
        ask_video,
        note,
        gate=ConfidenceMiddleware(0.5, allow=["note"]),
        inner=[HumanInTheLoopMiddleware({"note": True})],
    )
    run(agent)
    run(agent, edit_to(*ALARM))
    assert alarms == fired


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_the_fallback_gets_the_edited_question(gated, ask_video, sure, run, mode):
    sure(0.1)
    other = Scripted.saying("At noon.")
    agent = gated(
        Scripted.saying(ASK, "Done."),
        ask_video,
        gate=ConfidenceMiddleware(0.5, action="fallback", fallback=other),
        inner=[HumanInTheLoopMiddleware({"ask_video": True}, interrupt_mode=mode)],
    )
    run(agent)
    edit = edit_to("ask_video", QUESTION | {"question": "When?"})
    run(agent, edit if mode == "batched" else Command(resume=edit.resume["decisions"][0]))
    assert other.seen[0][0].text.endswith("When?")


@pytest.mark.parametrize(("script", "fired"), [([ALARM], []), ([ASK, ALARM], [1])])
def test_a_message_in_place_of_a_decision_rejects_the_tools_answer(
    gated, ask_video, sure, alarms, run, script, fired
):
    sure(0.1, 0.9)
    planner = Scripted.saying(ASK)
    agent = gated(planner, ask_video, gate=ConfidenceMiddleware(0.5, action="interrupt"))
    run(agent)
    planner.script = [*script, "Done."]
    run(agent, "Never mind.")
    assert alarms == fired


@pytest.mark.parametrize(
    ("script", "confidences", "expected"),
    [
        ([ASK, REPORT], [0.1], None),
        ([[ASK, REPORT]], [0.9], None),
        ([ASK, ASK, REPORT], [0.1, 0.9], Report(is_intruder=True)),
        ([REPORT], [0.1], Report(is_intruder=True)),
    ],
)
def test_a_planners_object_needs_its_questions_to_pass(
    gated, ask_video, sure, run, script, confidences, expected
):
    sure(*confidences)
    agent = gated(Scripted.saying(*script), ask_video, response_format=ToolStrategy(Report))
    assert run(agent).get("structured_response") == expected


@pytest.fixture(params=["wrapped tool", "invoke", "stream", "sub-agent"])
def look(request, ask_video, model, video):
    """A tool that asks about the video, and that the gate cannot recognise by its class."""
    if request.param == "wrapped tool":
        return ask_video.with_retry().as_tool(ask_video.args_schema, name="look")
    watcher = create_agent(
        Scripted.saying(ASK, "A burglar."), [ask_video], middleware=[ConfidenceMiddleware(0)]
    )
    prompt = [HumanMessage([video, "Who?"])]

    @tool
    def look() -> str:
        """Look at the door."""
        if request.param == "invoke":
            return model.invoke(prompt).text
        if request.param == "stream":
            return "".join(chunk.text for chunk in model.stream(prompt))
        return watcher.invoke({"messages": ["Who?"]})["messages"][-1].text

    return look


@pytest.mark.parametrize(("confidence", "fired"), [(0.1, []), (0.9, [1])])
def test_a_question_inside_another_tool_needs_a_pass(
    gated, look, sure, alarms, run, confidence, fired
):
    sure(confidence)
    state = run(gated(Scripted.saying(("look", QUESTION), ALARM, "Done."), look))
    assert alarms == fired
    assert ("burglar" in state["messages"][2].text) == bool(fired)


def test_a_pass_inside_another_tool_follows_a_failed_question(gated, ask_video, look, sure, alarms):
    sure(0.1, 0.9)
    planner = Scripted.saying(ASK, ("look", QUESTION), ALARM, "Done.")
    agent = gated(planner, ask_video, look, gate=ConfidenceMiddleware(0.5, allow=["look"]))
    agent.invoke({"messages": ["Watch the door."]}, THREAD)
    assert alarms == [1]


@pytest.mark.parametrize(("decision", "fired"), [("reject", []), ("approve", [1])])
def test_a_decision_in_a_sub_agent_holds_for_its_caller(
    gated, ask_video, sure, alarms, decision, fired
):
    sure(0.7)
    gate = ConfidenceMiddleware(0.9, action="interrupt")
    watcher = create_agent(Scripted.saying(ASK, "Seen."), [ask_video], middleware=[gate])

    @tool
    def look() -> str:
        """Look at the door."""
        return watcher.invoke({"messages": ["Who?"]})["messages"][-1].text

    agent = gated(Scripted.saying(("look", {}), ALARM, "Done."), look)
    agent.invoke({"messages": ["Watch the door."]}, THREAD)
    agent.invoke(Command(resume=decision), THREAD)
    assert alarms == fired


@pytest.mark.parametrize(("later", "fired"), [([ALARM], []), ([ASK, ALARM], [1])])
def test_a_misspelt_video_tool_is_a_failed_question(
    gated, ask_video, sure, alarms, run, later, fired
):
    sure(0.9)
    run(gated(Scripted.saying(("askvideo", QUESTION), *later, "Done."), ask_video))
    assert alarms == fired


@pytest.mark.parametrize("kind", [{"type": "video"}, {"type": "file", "mime_type": "video/mp4"}])
def test_a_video_from_a_tool_blocks_a_model_without_scores(gated, video, alarms, run, kind):
    @tool
    def get_clip() -> list:
        """Fetch the latest clip."""
        return [video | kind]

    run(gated(Scripted.saying(("get_clip", {}), ALARM, "Done."), get_clip))
    assert alarms == []


@pytest.mark.parametrize(
    ("reply", "fired"),
    [
        ("Yes or no? I cannot tell.", []),
        ('"Yes" or "no" would be a guess.', []),
        ("Yes/no cannot be decided.", []),
        ("Yes and no.", []),
        ("Yes? Hard to say.", []),
        ("**Yes**, it does.", [1]),
        ("Yes, and no one closes it.", [1]),
    ],
)
def test_a_fallback_that_only_mentions_yes_confirms_no_claim(
    gated, engine, clip, alarms, reply, fired
):
    claim = ("verify_claim", {"video": "door", "claim": "It opens."})
    agent = gated(
        Scripted.saying(claim, ALARM, "Done."),
        VerifyClaimTool(engine=engine, videos={"door": clip}),
        gate=ConfidenceMiddleware(1, action="fallback", fallback=Scripted.saying(reply)),
    )
    agent.invoke({"messages": ["Watch the door."]}, THREAD)
    assert alarms == fired


def test_a_react_agent_makes_no_object_from_a_refusal(engine, clip):
    llm = SmartSightLLM(
        engine=engine, max_new_tokens=40, min_confidence=1, on_low_confidence="abstain"
    )
    question = ChatMessage(blocks=[VideoBlock(path=clip), TextBlock(text="Who?")])

    async def ask():
        return await ReActAgent(llm=llm, output_cls=Report).run(question)

    with pytest.warns(UserWarning, match="no reliable answer"):
        output = asyncio.run(ask())
    assert output.response.content == REFUSAL
    assert output.structured_response is None
