"""An action runs only if the engine sees its condition, in both frameworks."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from llama_index.core.tools import FunctionTool

from helpers import agents, long_clips
from helpers.long_clips import FLASH
from helpers.scripted import Scripted
from smartsight import InputError
from smartsight.conditions import Condition
from smartsight_integrations.langchain import ChatSmartSight, ConfidenceMiddleware, VerifyClaimTool
from smartsight_integrations.llama_index import SmartSightLLM, require
from smartsight_integrations.remote import RemoteEngine

run = agents.run
THREAD = agents.THREAD
ALERT = ("send_alert", {"thing": "light"})


@pytest.fixture
def rooms(tmp_path):
    return {
        "lit": long_clips.write_room(tmp_path / "lit.avi", 8, [2]),
        "dark": long_clips.write_room(tmp_path / "dark.avi", 8),
    }


@pytest.fixture
def sent():
    return []


@pytest.fixture
def agent(seeing, rooms, sent):
    @tool
    def send_alert(thing: str, video: str = "") -> str:
        """Alert someone."""
        sent.append(thing)
        return "Sent."

    def build(*script, videos=("lit", "dark"), others=(), planner=None, least=0.7, **options):
        named = {name: rooms[name] for name in videos}
        tools = [VerifyClaimTool(engine=seeing, videos=named)] if named else []
        options.setdefault("require", {"send_alert": "A {thing} flashes."})
        return create_agent(
            planner or Scripted.saying(*script, "Done."),
            [send_alert, *tools],
            middleware=[ConfidenceMiddleware(least, **options), *others],
            checkpointer=InMemorySaver(),
        )

    return build


def asking(video, claim=FLASH, **range_s):
    return "verify_claim", {"video": video, "claim": claim, **range_s}


@pytest.mark.parametrize("least", [None, 0.7])
@pytest.mark.parametrize("room", ["lit", "dark"])
def test_a_planner_that_never_asks_is_held_to_the_video(agent, run, sent, room, least):
    *_, result, _ = run(agent(ALERT, videos=[room], least=least))["messages"]
    assert sent == (["light"] if room == "lit" else [])
    if room == "dark":
        assert (result.status, result.artifact["claim"]) == ("error", FLASH)


def test_a_reliable_answer_is_no_permission_and_a_failed_one_no_obstacle(agent, run, sent):
    messages = run(agent(asking("dark", "No light flashes."), ALERT))["messages"]
    assert "review" not in messages[2].artifact
    assert not sent
    messages = run(agent(asking("lit", start_s=6.5), ALERT))["messages"]
    assert messages[2].artifact["review"] == "blocked"
    assert sent


@pytest.mark.parametrize("named", ["dark", "DARK"])
def test_the_video_that_the_call_names_comes_first(agent, run, sent, named):
    run(agent(asking("lit"), ("send_alert", {"thing": "light", "video": named})))
    assert not sent


@pytest.mark.parametrize("script", [[], [[asking("lit"), asking("dark")]]])
def test_it_is_not_run_if_the_video_is_unclear(agent, run, sent, script):
    assert "not clear which video" in run(agent(*script, ALERT))["messages"][-2].text
    assert not sent


@pytest.mark.parametrize("room", ["lit", "dark"])
def test_a_video_in_the_conversation_and_an_engine_on_a_server(
    agent, run, sent, seeing, serve, rooms, room
):
    message = HumanMessage([{"type": "video", "path": str(rooms[room])}, "Watch."])
    run(agent(ALERT, videos=(), engine=RemoteEngine(serve(seeing))), message)
    assert bool(sent) == (room == "lit")


def test_the_agents_own_model_checks_where_there_is_no_tool(agent, run, sent, seeing, rooms, says):
    says('{"name": "send_alert", "arguments": {"thing": "light"}}')
    model = ChatSmartSight(engine=seeing, max_new_tokens=90, num_candidates=1)
    built = agent(planner=model, videos=(), video=lambda _: rooms["dark"], least=None)
    updates = built.stream({"messages": ["Watch."]}, THREAD)
    [result] = next(update["tools"]["messages"] for update in updates if "tools" in update)
    assert result.artifact["smartsight"]["confidence"] < 0.1
    assert not sent


@pytest.mark.parametrize(("reply", "is_sent"), [("Yes.", True), ("No.", False), ("Hm.", False)])
def test_a_fallback_has_to_say_yes(agent, run, sent, reply, is_sent):
    fallback = Scripted.saying(reply)
    run(agent(ALERT, videos=["lit"], least=0.999, action="fallback", fallback=fallback))
    assert bool(sent) == is_sent


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_person_decides_even_if_the_video_has_changed_since(agent, run, sent, rooms, decision):
    built = agent(ALERT, videos=["dark"], action="interrupt")
    [pause] = run(built)["__interrupt__"]
    assert (pause.value["claim"], pause.value["tool_calls"][0]["name"]) == (FLASH, "send_alert")
    rooms["dark"].write_bytes(rooms["lit"].read_bytes())
    run(built, Command(resume=decision))
    assert bool(sent) == (decision == "approve")


def test_a_call_is_checked_as_a_person_edited_it(agent, run, sent):
    review = HumanInTheLoopMiddleware({"send_alert": True})
    built = agent(asking("lit"), ALERT, others=[review])
    run(built)
    edited = {"name": "send_alert", "args": {"thing": "light", "video": "dark"}}
    run(built, Command(resume={"decisions": [{"type": "edit", "edited_action": edited}]}))
    assert not sent


def test_an_argument_that_the_tool_does_not_take_chooses_no_video(seeing, rooms, run):
    @tool
    def ring(thing: str = "light") -> str:
        """Ring the bell."""
        return "Rung."

    gate = ConfidenceMiddleware(require={"ring": "A {thing} flashes."})
    planner = Scripted.saying(asking("dark"), ("ring", {"video": "lit"}), "Done.")
    tools = [ring, VerifyClaimTool(engine=seeing, videos=rooms)]
    result = run(create_agent(planner, tools, middleware=[gate]))["messages"][-2]
    assert (result.status, result.artifact["claim"]) == ("error", FLASH)


def test_a_misspelt_tool_or_argument_is_an_error(agent, run, sent):
    with pytest.raises(InputError, match="'thign'"):
        run(agent(ALERT, require={"send_alert": "A {thign} flashes."}))
    with pytest.raises(InputError, match="'send_alarm'"):
        run(agent(ALERT, require={"send_alarm": FLASH}))
    assert not sent


@pytest.mark.parametrize(
    "value", [None, "", ["dog"], "man stands. Someone", "man who never", "x" * 201]
)
def test_an_argument_cannot_make_another_claim(value):
    with pytest.raises(InputError):
        Condition("A {who} falls.").claim({"who": value})


def test_an_argument_stays_text():
    claim = Condition("A {who} wears {{{size}}}.").claim({"who": 'tall\n"{size}"', "size": 9})
    assert claim == "A tall '{size}' wears {9}."


@pytest.mark.parametrize("template", ["", "A {", "A {who.name} falls.", "A {} falls.", None])
def test_a_bad_condition_is_refused(template):
    with pytest.raises(InputError, match="condition"):
        Condition(template)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("room", ["lit", "dark", "missing"])
def test_a_llama_index_tool(seeing, rooms, sent, room, is_async):
    def send_alert(room: str, thing: str = "light") -> str:
        sent.append(thing)
        return "Sent."

    wrapped = require(
        FunctionTool.from_defaults(send_alert),
        "A {thing} flashes.",
        video=lambda arguments: rooms["lit"].with_stem(arguments["room"]),
        llm=SmartSightLLM(engine=seeing),
    )
    output = asyncio.run(wrapped.acall(room=room)) if is_async else wrapped(room)
    assert (sent, output.is_error) == ((["light"], False) if room == "lit" else ([], True))
    assert str(rooms["lit"].parent) not in output.content
