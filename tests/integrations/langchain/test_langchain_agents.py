"""`create_agent` with the model, the stock middleware and `ConfidenceMiddleware`."""

import asyncio
import io
import subprocess
import sys
from functools import partial
from itertools import permutations

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolEmulator,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel, Field
from scipy.special import logit

from conftest import ROOT
from helpers import clips
from helpers.scripted import Scripted
from smartsight import InputError, Video
from smartsight.confidence.gate import REFUSAL
from smartsight.confidence.profile import Formula, Profile
from smartsight_integrations.langchain import (
    ChatSmartSight,
    ConfidenceMiddleware,
    VerifyClaimTool,
    VideoQATool,
)

THREAD = {"configurable": {"thread_id": "1"}}
ASK, ALARM = ("ask_video", {"video": "door", "question": "Who?"}), ("alarm", {})
CALL_ALARM = '{"name": "alarm", "arguments": {}}'


class Count(BaseModel):
    people: int = Field(ge=0, le=9)


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Runs an agent to its end or its pause; gives its state, and all that it streamed."""

    async def collect(events):
        return [event async for event in events]

    def invoke(agent, given):
        given = given if isinstance(given, Command) else {"messages": given}
        options = {"config": THREAD, "stream_mode": ["values", "messages"]}
        if request.param == "sync":
            events = list(agent.stream(given, **options))
        else:
            events = asyncio.run(collect(agent.astream(given, **options)))
        state = [value for mode, value in events if mode == "values"][-1]
        return state, "".join(value[0].text for mode, value in events if mode == "messages")

    return invoke


@pytest.fixture
def alarms():
    return []


@pytest.fixture
def alarm(alarms):
    @tool
    def alarm() -> str:
        """Sound the alarm."""
        alarms.append(1)
        return "Ringing."

    return alarm


@pytest.fixture
def model(engine):
    return ChatSmartSight(engine=engine, max_tokens=99, num_candidates=2, selection="auto")


@pytest.fixture
def asked(clip):
    return [HumanMessage([{"type": "video", "url": str(clip)}, "Who?"])]


@pytest.fixture
def planned(engine, clip, alarm, says):
    says("A burglar.")

    def agent(*script, checkpointer=None, **options):
        planner = Scripted.saying(*script, "Done.")
        tools = [VideoQATool(engine=engine, videos={"door": clip}, num_candidates=2), alarm]
        middleware = [ConfidenceMiddleware(0.5, **options)]
        checkpointer = checkpointer or InMemorySaver()
        return create_agent(
            planner, tools, middleware=middleware, checkpointer=checkpointer
        ), planner

    return agent


def test_an_agent_calls_a_tool_and_reads_its_result(model, asked, alarm, alarms, says, run):
    @tool
    def ring() -> str:
        """Ring."""
        says("It rang.")
        return alarm.invoke({})

    says(CALL_ALARM.replace("alarm", "ring"))
    state, streamed = run(create_agent(model, [ring]), asked)
    assert ([m.text for m in state["messages"][1:]], alarms) == (["", "Ringing.", "It rang."], [1])
    assert streamed == "Ringing.It rang."


@pytest.mark.parametrize("form", [Count, ToolStrategy(Count)])
def test_response_format(model, asked, run, form):
    state, _ = run(create_agent(model, response_format=form), asked)
    assert isinstance(state["structured_response"], Count)
    assert state["messages"][1].response_metadata["smartsight"]["confidence"] > 0


def test_response_format_beside_tools(model, asked, alarm, says):
    says('{"people": 2}')
    agent = create_agent(model, [alarm], response_format=Count)
    assert agent.invoke({"messages": asked})["structured_response"] == Count(people=2)


@pytest.mark.parametrize(("confidences", "text"), [((0.1, 0.9), "A burglar."), ((0.1,), "Plan B.")])
def test_stock_retry_and_fallback(model, asked, says, sure, run, confidences, text):
    says("A burglar.")
    sure(*confidences)
    middleware = [
        ModelFallbackMiddleware(Scripted.saying("Plan B.")),
        ModelRetryMiddleware(max_retries=1, on_failure="error", initial_delay=0),
    ]
    agent = create_agent(model.model_copy(update={"min_confidence": 0.5}), middleware=middleware)
    state, streamed = run(agent, asked)
    assert state["messages"][-1].text == streamed == text


@pytest.mark.parametrize(("confidence", "text"), [(0.9, "A burglar."), (0.1, REFUSAL)])
def test_the_models_doubtful_text_reaches_no_stream(
    model, asked, says, sure, run, confidence, text
):
    says("A burglar.")
    sure(confidence)
    state, streamed = run(create_agent(model, middleware=[ConfidenceMiddleware(0.5)]), asked)
    assert state["messages"][-1].text == streamed == text
    assert state["messages"][-1].response_metadata["smartsight"]["accepted"] == (confidence > 0.5)


def test_the_models_doubtful_call_is_not_run(model, asked, alarm, alarms, says, sure, run):
    says(CALL_ALARM)
    sure(0.6)
    strict = model.model_copy(update={"min_confidence": 0.7, "on_low_confidence": "flag"})
    state, _ = run(create_agent(strict, [alarm], middleware=[ConfidenceMiddleware(0.5)]), asked)
    assert (state["messages"][-1].text, alarms) == (REFUSAL, [])


@pytest.mark.parametrize("form", [Count, ToolStrategy(Count)])
def test_a_blocked_structured_answer_ends_the_run(model, asked, form):
    agent = create_agent(model, response_format=form, middleware=[ConfidenceMiddleware(1)])
    state = agent.invoke({"messages": asked})
    assert (state.get("structured_response"), len(state["messages"])) == (None, 2)


def test_text_turns_pass_and_a_fallback_answers_for_the_model(model, asked, says, run):
    says("A burglar.")
    middleware = ConfidenceMiddleware(1, action="fallback", fallback=Scripted.saying("Plan B."))
    agent = create_agent(model, middleware=[middleware])
    assert (run(agent, ["Hello"])[1], run(agent, asked)[1]) == ("A burglar.", "Plan B.")


@pytest.mark.parametrize(
    ("decision", "text"), [("approve", "A burglar."), ("reject", REFUSAL), ("maybe", REFUSAL)]
)
def test_a_person_decides_on_the_very_answer(model, asked, says, run, decision, text):
    says("A burglar.")
    middleware = [ConfidenceMiddleware(1, action="interrupt")]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    state, streamed = run(agent, asked)
    assert (state["__interrupt__"][0].value["text"], streamed) == ("A burglar.", "")
    says("A postman.")
    state, _ = run(agent, Command(resume=decision))
    assert [message.text for message in state["messages"][1:]] == [text]
    assert run(agent, ["And now?"])[0]["__interrupt__"][0].value["text"] == "A postman."


def test_new_input_does_not_approve(model, asked, says, run):
    says("A burglar.")
    middleware = [ConfidenceMiddleware(1, action="interrupt")]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    run(agent, asked)
    says("A postman.")
    state, streamed = run(agent, ["Never mind. Who?"])
    assert (state["__interrupt__"][0].value["text"], streamed) == ("A postman.", "")


@pytest.mark.parametrize("form", [Count, ToolStrategy(Count)])
def test_an_approved_structured_answer_is_parsed(model, asked, form):
    middleware = [ConfidenceMiddleware(1, action="interrupt")]
    agent = create_agent(
        model, response_format=form, middleware=middleware, checkpointer=InMemorySaver()
    )
    assert agent.invoke({"messages": asked}, THREAD).get("structured_response") is None
    assert isinstance(agent.invoke(Command(resume=True), THREAD)["structured_response"], Count)


@pytest.mark.parametrize(
    ("script", "confidences", "fired"),
    [
        ([ASK, ALARM], [0.9], 1),
        ([ASK, ALARM, ALARM], [0.1], 0),
        ([ASK, ASK, ALARM], [0.1, 0.9], 1),
        ([ASK, ASK, ALARM], [0.9, 0.1], 0),
        ([[ASK, ASK], ALARM], [0.9, 0.1], 0),
        ([[ASK, ALARM]], [0.9], 0),
        ([("ask_video", {"video": "gone", "question": "Who?"}), ALARM], [0.9], 0),
        ([ALARM], [0.1], 1),
    ],
)
def test_an_action_needs_a_reliable_answer(planned, sure, alarms, run, script, confidences, fired):
    sure(*confidences)
    run(planned(*script)[0], ["Watch the door."])
    assert len(alarms) == fired


def test_the_planner_holds_no_video_and_no_doubtful_text(planned, sure, alarms, run):
    sure(0.1)
    agent, planner = planned(ASK, ALARM, allow=["alarm"])
    state, streamed = run(agent, ["Watch the door."])
    assert all(isinstance(message.content, str) for message in planner.seen[-1])
    assert "burglar" not in repr(state) + streamed
    assert alarms == [1]


def test_a_fallback_answers_for_a_tool(planned, sure, alarms, run, model):
    sure(0.1)
    other = Scripted.saying("A postman.")
    state, _ = run(planned(ASK, ALARM, action="fallback", fallback=other)[0], ["Watch the door."])
    assert (state["messages"][2].text, alarms) == ("A postman.", [1])
    assert [block["type"] for block in other.seen[0][0].content_blocks].count("image") == 8
    for confidences, fired in (([0.1], 1), ([0.1, 0.9], 2)):
        sure(*confidences)
        _, streamed = run(planned(ASK, ALARM, action="fallback", fallback=model)[0], ["Watch."])
        assert (len(alarms), streamed.count("burglar")) == (fired, fired - 1)


@pytest.mark.parametrize(("decision", "fired"), [({"type": "approve"}, 1), ("reject", 0)])
def test_a_person_decides_on_a_tools_answer(planned, sure, says, alarms, run, decision, fired):
    sure(0.1)
    agent, planner = planned(ASK, ALARM, action="interrupt")
    state, streamed = run(agent, ["Watch the door."])
    assert state["__interrupt__"][0].value["text"] == "A burglar."
    assert "burglar" not in streamed + repr(state["messages"])
    says("A postman.")
    run(agent, Command(resume=decision))
    assert (len(alarms), planner.seen[-1][2].text.count("A burglar.")) == (fired, fired)


@pytest.mark.parametrize(("reply", "fired"), [("Yes.", 1), ("No.", 0), ("Hard to say.", 0)])
def test_a_fallback_has_to_confirm_a_claim(engine, clip, alarm, alarms, reply, fired):
    planner = Scripted.saying(
        ("verify_claim", {"video": "door", "claim": "It opens."}), ALARM, "Done."
    )
    middleware = ConfidenceMiddleware(1, action="fallback", fallback=Scripted.saying(reply))
    tools = [VerifyClaimTool(engine=engine, videos={"door": clip}), alarm]
    create_agent(planner, tools, middleware=[middleware]).invoke({"messages": ["Watch."]})
    assert len(alarms) == fired


def test_doubt_outlasts_a_summary(engine, clip, alarm, alarms):
    tools = [VideoQATool(engine=engine, videos={"door": clip}), alarm]
    planner = InOrder.saying(ASK, ALARM, "Done.")
    agent = create_agent(planner, tools, middleware=[summary(), ConfidenceMiddleware(1)])
    state = agent.invoke({"messages": ["Watch."]})
    assert "So far." in state["messages"][0].text
    assert alarms == []


@pytest.mark.parametrize("wrapping", ["bound", "with fallbacks", "stock middleware"])
def test_the_gate_reaches_a_wrapped_model_and_no_other(model, asked, says, run, wrapping):
    says("A burglar.")
    other, middleware = Scripted.saying("Plan B."), [ConfidenceMiddleware(1)]
    if wrapping == "stock middleware":
        middleware.append(ModelFallbackMiddleware(other))
    wrapped = {
        "bound": model.bind(on_low_confidence="flag"),
        "with fallbacks": model.with_fallbacks([other]),
    }
    _, streamed = run(create_agent(wrapped.get(wrapping, model), middleware=middleware), asked)
    assert streamed == REFUSAL
    assert not any(other.options)


RESUME = """
import sys
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from helpers.scripted import Scripted
from smartsight_integrations.langchain import *
from helpers.marks import here_and_on_a_server

pytestmark = here_and_on_a_server

with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    options = {"middleware": [ConfidenceMiddleware(1, action="interrupt")], "checkpointer": saver}
    tool = VideoQATool(model="never loaded", videos={"door": "gone.mp4"})
    agents = create_agent(ChatSmartSight(model="never loaded"), **options), create_agent(
        Scripted.saying("", "Done."), [tool], **options
    )
    for thread, agent in enumerate(agents):
        state = agent.invoke(Command(resume="approve"), {"configurable": {"thread_id": thread}})
        print(state["messages"][1 + thread].text.splitlines()[0])
"""


def test_approval_in_a_new_process_delivers_the_same_answer(model, asked, planned, sure, tmp_path):
    sure(0.1)
    with SqliteSaver.from_conn_string(str(tmp_path / "state.db")) as saver:
        direct = create_agent(
            model, middleware=[ConfidenceMiddleware(1, action="interrupt")], checkpointer=saver
        )
        by_tool, _ = planned(ASK, action="interrupt", checkpointer=saver)
        for thread, (agent, given) in enumerate([(direct, asked), (by_tool, ["Watch."])]):
            assert agent.invoke({"messages": given}, {"configurable": {"thread_id": thread}})[
                "__interrupt__"
            ]
    command = [sys.executable, "-c", RESUME, tmp_path / "state.db"]
    result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert result.stdout == "A burglar.\n" * 2, result.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"min_confidence": 60},
        {},
        {"min_tac": 0, "action": "warn"},
        {"min_tac": 0, "action": "fallback"},
    ],
)
def test_bad_settings(options):
    with pytest.raises(InputError):
        ConfidenceMiddleware(**options)


WRAPPERS = {
    "bind": lambda model: model.bind(on_low_confidence="flag"),
    "with_config": lambda model: model.with_config(tags=["mine"]),
    "with_retry": lambda model: model.with_retry(wait_exponential_jitter=False),
    "configurable_fields": lambda model: model.configurable_fields(
        seed=ConfigurableField(id="seed")
    ),
    "configurable_alternatives": lambda model: model.configurable_alternatives(
        ConfigurableField(id="which"), other=Scripted.saying("Plan B.")
    ),
    "with_fallbacks": lambda model: model.with_fallbacks([model]),
    "retry around bind": lambda model: model.bind(seed=1).with_retry(wait_exponential_jitter=False),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("confidence", "text"), [(0.9, "A burglar."), (0.1, REFUSAL)])
def test_a_wrapped_model_streams_only_what_passes(
    model, asked, alarm, says, sure, run, wrapper, confidence, text
):
    says("A burglar.")
    sure(confidence)
    agent = create_agent(WRAPPERS[wrapper](model), [alarm], middleware=[ConfidenceMiddleware(0.5)])
    state, streamed = run(agent, asked)
    assert streamed == text
    assert state["messages"][-1].text == text


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("confidence", "fired"), [(0.9, 1), (0.1, 0)])
def test_a_wrapped_fallback_sees_the_video_and_is_judged(
    planned, model, sure, alarms, run, wrapper, confidence, fired
):
    sure(0.1, confidence)
    run(planned(ASK, ALARM, action="fallback", fallback=WRAPPERS[wrapper](model))[0], ["Watch."])
    assert len(alarms) == fired


def test_a_fallback_of_ours_that_was_shown_stills_is_not_trusted(planned, model, sure, alarms):
    sure(0.1)
    hidden = RunnableLambda(lambda messages: messages) | model
    planned(ASK, ALARM, action="fallback", fallback=hidden)[0].invoke({"messages": ["Go."]}, THREAD)
    assert alarms == []


def summary():
    return SummarizationMiddleware(
        Scripted.saying("So far."), trigger=("messages", 3), keep=("messages", 1)
    )


def in_both_orders(stock):
    gate = ConfidenceMiddleware(0.5)
    return [stock, gate], [gate, stock]


class InOrder(GenericFakeChatModel):
    """A planner that keeps its place in the script when the conversation is summarised."""

    @classmethod
    def saying(cls, *script):
        replies = Scripted.saying(*script)
        steps = [replies.invoke(["Go.", *[("ai", "")] * n]) for n in range(len(script))]
        return cls(messages=iter(steps), disable_streaming=True)

    def bind_tools(self, tools, **kwargs):
        return self


NO_ANSWER = {
    "retry": lambda: [ToolRetryMiddleware(max_retries=1, initial_delay=0)],
    "error": lambda: [ToolErrorMiddleware(lambda error, request: "It failed.")],
    "limit": lambda: [ToolCallLimitMiddleware(tool_name="ask_video", run_limit=0)],
    "emulator": lambda: [LLMToolEmulator(tools=["ask_video"], model=Scripted.saying("A thief."))],
}


@pytest.mark.parametrize("cause", NO_ANSWER)
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_question_that_got_no_answer_blocks_the_action(clip, alarm, alarms, run, cause, order):
    broken = VideoQATool(model=str(clip.parent), videos={"door": clip})
    middleware = [*NO_ANSWER[cause](), summary(), ConfidenceMiddleware(0.5)]
    planner = InOrder.saying(ASK, ALARM, "Done.")
    agent = create_agent(planner, [broken, alarm], middleware=[middleware[n] for n in order])
    state, _ = run(agent, ["Watch."])
    assert state["messages"][-1].text == "Done."
    assert alarms == []


@pytest.mark.parametrize("order", [0, 1])
def test_an_earlier_pass_does_not_cover_a_refused_question(
    engine, clip, alarm, alarms, sure, order
):
    sure(0.9)
    tools = [VideoQATool(engine=engine, videos={"door": clip}), alarm]
    limit = ToolCallLimitMiddleware(tool_name="ask_video", run_limit=1)
    planner = Scripted.saying(ASK, ALARM, ASK, ALARM, "Done.")
    create_agent(planner, tools, middleware=in_both_orders(limit)[order]).invoke(
        {"messages": ["Go"]}
    )
    assert len(alarms) == 1


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(("confidence", "text"), [(0.9, "A burglar."), (0.1, REFUSAL)])
def test_an_answer_is_still_scored_after_a_summary(
    model, asked, says, sure, run, order, confidence, text
):
    says("A burglar.")
    sure(0.9, confidence)
    middleware = in_both_orders(summary())[order]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    run(agent, asked)
    state, _ = run(agent, ["And then?"])
    assert "So far." in state["messages"][0].text
    assert state["messages"][-1].text == text
    assert state["messages"][-1].response_metadata["smartsight"]["confidence"] == confidence


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("reply", [ALARM, "A thief."])
def test_a_model_without_scores_cannot_stand_in_for_a_missing_video(
    model, alarm, alarms, run, order, reply
):
    stock = ModelFallbackMiddleware(Scripted.saying(reply, "Done."))
    agent = create_agent(model, [alarm], middleware=in_both_orders(stock)[order])
    _, streamed = run(agent, [HumanMessage([{"type": "video", "url": "gone.mp4"}, "Who?"])])
    assert streamed == REFUSAL
    assert alarms == []


@pytest.mark.parametrize(("confidence", "text"), [(0.9, "Done."), (0.1, REFUSAL)])
def test_a_planner_that_holds_the_video_can_earn_a_pass(
    planned, asked, sure, run, confidence, text
):
    sure(confidence)
    state, _ = run(planned(ASK)[0], asked)
    assert state["messages"][-1].text == text


def test_a_person_sees_the_answer_that_a_stock_retry_swallowed(model, asked, says, run):
    says("A burglar.")
    middleware = [ConfidenceMiddleware(1, action="interrupt"), ModelRetryMiddleware(max_retries=0)]
    state, _ = run(create_agent(model, middleware=middleware, checkpointer=InMemorySaver()), asked)
    assert state["__interrupt__"][0].value["text"] == "A burglar."


@pytest.mark.parametrize(("decision", "delivered"), [("approve", True), ("reject", False)])
def test_a_tool_that_returns_directly_pauses(engine, clip, says, run, decision, delivered):
    says("A burglar.")
    tool = VideoQATool(engine=engine, videos={"door": clip}, return_direct=True)
    middleware = [ConfidenceMiddleware(1, action="interrupt")]
    agent = create_agent(
        Scripted.saying(ASK), [tool], middleware=middleware, checkpointer=InMemorySaver()
    )
    state, _ = run(agent, ["Watch."])
    assert state["__interrupt__"][0].value["text"] == "A burglar."
    state, _ = run(agent, Command(resume=decision))
    assert ("A burglar." in state["messages"][-1].text) == delivered


def test_the_llm_cache_does_not_serve_an_ungated_answer(model, asked):
    cached = model.model_copy(update={"cache": InMemoryCache()})
    create_agent(cached).invoke({"messages": asked})
    agent = create_agent(cached, middleware=[ConfidenceMiddleware(1)])
    chunks = agent.stream({"messages": asked}, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks) == REFUSAL


@pytest.mark.parametrize("form", [Count, ToolStrategy(Count), Count.model_json_schema()])
@pytest.mark.parametrize("with_tools", [False, True])
def test_abstaining_ends_a_structured_run_with_no_object(
    model, asked, alarm, says, run, form, with_tools
):
    says(
        '{"name": "Count", "arguments": {"people": 2}}'
        if form.__class__ is ToolStrategy
        else '{"people": 2}'
    )
    abstaining = model.model_copy(update={"min_confidence": 1, "on_low_confidence": "abstain"})
    state, streamed = run(
        create_agent(abstaining, [alarm] * with_tools, response_format=form), asked
    )
    assert state["structured_response"] is None
    assert [message.text for message in state["messages"][1:]] == [REFUSAL]
    assert streamed == REFUSAL


@pytest.mark.parametrize("allowed_types", [True, None])
@pytest.mark.parametrize("source", ["path", "bytes", "file", "frames", "sampled"])
def test_a_video_object_survives_a_checkpointer(model, clip, source, allowed_types):
    video = {
        "path": lambda: Video(clip, start_s=1, end_s=3),
        "bytes": lambda: Video(clip.read_bytes(), end_s=3),
        "file": lambda: Video(io.BytesIO(clip.read_bytes())),
        "frames": lambda: Video(clips.scenes(), fps=2),
        "sampled": lambda: Video(Video(clip).sample(3)),
    }[source]()
    asked = HumanMessage([{"type": "video", "video": video}, "Who?"])
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed_types))
    agent = create_agent(model, middleware=[ConfidenceMiddleware(0)], checkpointer=saver)
    first = agent.invoke({"messages": [asked]}, THREAD)["messages"][-1]
    second = agent.invoke({"messages": ["And then?"]}, THREAD)["messages"][-1]
    assert second.text == model.invoke([asked, first, "And then?"]).text


@pytest.fixture
def claim_probability(engine, clip, profile, tmp_path):
    """Options under which every claim has this probability."""

    def options(probability):
        given = profile(claim={})
        formula = Formula(base=logit(probability), terms={})
        fixed = Profile.load(given["calibration"]).model_copy(
            update={"formulas": {"claim": formula}}
        )
        fixed.save(given["calibration"])
        return given

    return options


@pytest.mark.parametrize("gate", [{"min_confidence": 0.3}, {"min_tac": 0}])
@pytest.mark.parametrize(("probability", "supported"), [(0.35, False), (0.55, True)])
def test_a_claim_that_is_more_likely_false_is_never_supported(
    engine, clip, claim_probability, alarm, alarms, gate, probability, supported
):
    options = claim_probability(probability)
    assert engine.verify(clip, "It opens.", **options, **gate).answer.accepted is supported
    arguments = {"video": "door", "claim": "It opens."}
    tool = partial(VerifyClaimTool, engine=engine, videos={"door": clip}, **options)
    assert tool(**gate).invoke(arguments).startswith("Supported") is supported
    planner = Scripted.saying(("verify_claim", arguments), ALARM, "Done.")
    agent = create_agent(planner, [tool(), alarm], middleware=[ConfidenceMiddleware(**gate)])
    agent.invoke({"messages": ["Watch."]})
    assert bool(alarms) is supported


def test_a_fallback_cannot_overrule_a_claim_that_is_surely_false(
    engine, clip, claim_probability, alarm, alarms
):
    tool = VerifyClaimTool(engine=engine, videos={"door": clip}, **claim_probability(0.05))
    planner = Scripted.saying(("verify_claim", {"video": "door", "claim": "It opens."}), ALARM, "")
    middleware = ConfidenceMiddleware(0.7, action="fallback", fallback=Scripted.saying("Yes."))
    create_agent(planner, [tool, alarm], middleware=[middleware]).invoke({"messages": ["Watch."]})
    assert alarms == []
