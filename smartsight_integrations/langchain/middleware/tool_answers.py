"""Judging the answers of video tools, and the tool calls that follow them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from smartsight import LowConfidenceError
from smartsight.confidence import gate
from smartsight.language import replies
from smartsight_integrations.langchain.imposed_gate import ImposedGate, report
from smartsight_integrations.langchain.messages import has_video_as_text
from smartsight_integrations.langchain.middleware.handover import question_from_tool
from smartsight_integrations.langchain.middleware.policy import (
    Policy,
    approves,
    is_scored,
    rejected_scores,
    scores_of,
)
from smartsight_integrations.langchain.middleware.record import (
    State,
    answers_in,
    round_failed,
    round_passed,
)
from smartsight_integrations.langchain.tools import ClaimTool, VideoTool

ToolResult = ToolMessage | Command[Any]
_WITHHELD = "The video gave no reliable answer to that. Do not act on a guess."
_UNSUPPORTED = "The video does not support that well enough. Do not act on it."
_BLOCKED = "Not run: it needs a reliable answer about the video first, and there is none."


class ToolAnswers(Policy):
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        request = as_edited(request)
        if not isinstance(request.tool, VideoTool):
            result: ToolResult = _withheld(request)
            with self._gating_tool() as imposed:
                result = self._blocked(request) or handler(request)
            return self._judged_by_scores(request, result, imposed.scores)
        result = handler(request)
        reply = None
        if self._fallback and self._is_doubtful(given := _message_in(result, request)):
            question = question_from_tool(self._fallback, request.tool, given.artifact)
            with self._gating_tool() as imposed:
                imposed.hold_back_streams()
                reply = self._fallback.invoke([question])
        return self._judged(request, result, reply)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        request = as_edited(request)
        if not isinstance(request.tool, VideoTool):
            result: ToolResult = _withheld(request)
            with self._gating_tool() as imposed:
                result = self._blocked(request) or await handler(request)
            return self._judged_by_scores(request, result, imposed.scores)
        result = await handler(request)
        reply = None
        if self._fallback and self._is_doubtful(given := _message_in(result, request)):
            question = await asyncio.to_thread(
                question_from_tool, self._fallback, request.tool, given.artifact
            )
            with self._gating_tool() as imposed:
                imposed.hold_back_streams()
                reply = await self._fallback.ainvoke([question])
        return self._judged(request, result, reply)

    def before_model(self, state: State, runtime: Any) -> dict[str, Any] | None:
        """A person is asked here, once the tool's answer is in the checkpoint."""
        waiting = {call: held for call, held in answers_in(state).items() if isinstance(held, dict)}
        if not waiting:
            return None
        decisions = {call_id: approves(**held) for call_id, held in waiting.items()}
        messages = [
            _decided(message, waiting[message.tool_call_id], decisions[message.tool_call_id])
            for message in state["messages"]
            if isinstance(message, ToolMessage) and _is_pending(message, waiting)
        ]
        latest: Any = state["smartsight_round"]
        answers = answers_in(state) | decisions
        return {"messages": messages, "smartsight_round": latest | {"answers": answers}}

    async def abefore_model(self, state: State, runtime: Any) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def after_agent(self, state: State, runtime: Any) -> dict[str, Any] | None:
        """A tool with `return_direct` ends the run without another call of the model."""
        update = self.before_model(state, runtime)
        review = state["messages"][-1].response_metadata.get("review")
        if review in ("blocked", "rejected") or round_failed({**state, **(update or {})}):
            report(None)  # This agent may be a tool of another, which must not act on it either.
        return update

    async def aafter_agent(self, state: State, runtime: Any) -> dict[str, Any] | None:
        return self.after_agent(state, runtime)

    def _is_doubtful(self, result: ToolMessage) -> bool:
        """A claim whose denial would meet the thresholds is refuted, and needs no fallback."""
        if not is_scored(result) or self._passes(result):
            return False
        scores = scores_of(result)
        if scores["kind"] != "claim":
            return True
        denial = scores | {"confidence": 1 - scores["confidence"], "accepted": None}
        return not gate.passes(denial, **self._thresholds)

    @contextmanager
    def _gating_tool(self) -> Iterator[ImposedGate]:
        imposed = ImposedGate(self._thresholds, needs_pass=True)
        with imposed.applied():
            try:
                yield imposed
            except LowConfidenceError:
                report(None)

    def _blocked(self, request: ToolCallRequest) -> ToolMessage | None:
        call = request.tool_call
        if call["name"] in self._allow or _has_pass(request):
            return None
        return ToolMessage(_BLOCKED, tool_call_id=call["id"], name=call["name"], status="error")

    def _judged_by_scores(
        self, request: ToolCallRequest, result: ToolResult, scores: list[dict[str, Any] | None]
    ) -> ToolResult:
        """Any other tool counts as a video question if it asked one while it ran."""
        if not all(answer and gate.passes(answer, **self._thresholds) for answer in scores):
            return _with_outcome(request, _withheld(request), outcome=False)
        if not isinstance(result, ToolMessage):
            return result
        if _may_be_misspelt_question(request, result) or has_video_as_text(result):
            return _with_outcome(request, result, outcome=False)
        if scores:
            return _with_outcome(request, result, outcome=result.status != "error")
        return result

    def _judged(
        self, request: ToolCallRequest, result: ToolResult, fallback: AIMessage | None
    ) -> Command[Any]:
        given = _message_in(result, request)
        artifact = given.artifact if isinstance(given.artifact, dict) else {}
        is_claim = isinstance(request.tool, ClaimTool)
        outcome: bool | dict[str, Any] = False
        if given.status == "error":
            message = given
        elif self._passes(given):
            message = given
            outcome = True
        elif fallback and self._fallback_passes(fallback) and is_usable(fallback, is_claim):
            answered = {"text": fallback.text, "smartsight": scores_of(fallback) or None}
            message = _reviewed(given, fallback.text, artifact | answered, "fallback")
            outcome = not is_claim or replies.verdict(fallback.text) is True
        else:
            held = artifact | {"smartsight": rejected_scores(given)}
            review = "blocked"
            if self._action == "interrupt" and is_scored(given):
                outcome = held
                review = "pending"
            text = _UNSUPPORTED if is_claim else _WITHHELD
            message = _reviewed(given, text, held | {"text": None}, review)
        command: Command[Any] = result if isinstance(result, Command) else Command()
        update = dict(command.update or {})
        others = [other for other in update.get("messages", []) if other is not given]
        update |= {"messages": [message, *others], "smartsight_round": _round(request, outcome)}
        return replace(command, update=update)


def _round(request: ToolCallRequest, outcome: bool | dict[str, Any]) -> dict[str, Any]:
    caller = next(m for m in reversed(request.state["messages"]) if isinstance(m, AIMessage))
    return {"id": caller.id, "answers": {request.tool_call["id"]: outcome}}


def _with_outcome(request: ToolCallRequest, message: ToolMessage, outcome: bool) -> Command[Any]:
    return Command(update={"messages": [message], "smartsight_round": _round(request, outcome)})


def _withheld(request: ToolCallRequest) -> ToolMessage:
    call = request.tool_call
    artifact = {"review": "blocked"}
    return ToolMessage(_WITHHELD, tool_call_id=call["id"], name=call["name"], artifact=artifact)


def as_edited(request: ToolCallRequest) -> ToolCallRequest:
    """The call that will run, since `HumanInTheLoopMiddleware` may apply an edit after the gate."""
    edit = request.state.get("hitl_edited_tool_calls", {}).get(request.tool_call["id"])
    for tool in request.runtime.tools:
        if edit and tool.name == edit["name"]:
            call = request.tool_call | {"name": tool.name, "args": edit["args"]}
            return request.override(tool_call=call, tool=tool)
    return request


def _may_be_misspelt_question(request: ToolCallRequest, result: ToolMessage) -> bool:
    """Nothing tells which tool an unknown name meant, so it may have been a video tool."""
    has_video_tool = any(isinstance(tool, VideoTool) for tool in request.runtime.tools)
    return has_video_tool and request.tool is None and result.status == "error"


def _has_pass(request: ToolCallRequest) -> bool:
    """Whether this call rests on a recorded pass, or the run has had nothing to do with a video."""
    state = request.state
    answers = answers_in(state)
    # The record can lack a question that other middleware hid from it, so the messages count too.
    if any(answers.get(call_id) is not True for call_id in _latest_questions(request)):
        return False
    if answers:
        return round_passed(state)
    if state.get("smartsight_video"):
        return request.tool_call["id"] in state.get("smartsight_passed_calls", ())
    return True


def _latest_questions(request: ToolCallRequest) -> list[Any]:
    """The ids of the latest video questions in this turn."""
    video_tools = {tool.name for tool in request.runtime.tools if isinstance(tool, VideoTool)}
    recorded = request.state.get("smartsight_round")
    for message in reversed(request.state["messages"]):
        if isinstance(message, HumanMessage):
            break
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        questions = [call["id"] for call in calls if call["name"] in video_tools]
        if questions or (recorded and recorded["id"] == message.id):
            return questions
    return []


def is_usable(fallback: AIMessage, is_claim: bool) -> bool:
    """A yes that its own scores find more likely wrong supports no claim."""
    if is_claim and is_scored(fallback):
        return gate.is_likely(scores_of(fallback)["confidence"])
    return bool(fallback.text.strip())


def _message_in(result: ToolResult, request: ToolCallRequest) -> ToolMessage:
    """Other middleware may have put the tool's message into a command."""
    if isinstance(result, ToolMessage):
        return result
    call_id = request.tool_call["id"]
    for message in dict(result.update or {}).get("messages", []):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return message
    return ToolMessage("", tool_call_id=call_id, name=request.tool_call["name"])


def _is_pending(message: ToolMessage, waiting: dict[str, Any]) -> bool:
    """Some planners use the same ids in every round, so the id alone does not tell."""
    review = message.artifact.get("review") if isinstance(message.artifact, dict) else None
    return review == "pending" and message.tool_call_id in waiting


def _decided(message: ToolMessage, held: dict[str, Any], approved: bool) -> ToolMessage:
    if not approved:
        return _reviewed(message, message.text, message.artifact, "rejected")
    text = f"{held.get('text') or held.get('claim')}\n\nA person has approved this."
    return _reviewed(message, text, held, "approved")


def _reviewed(
    message: ToolMessage, content: str, artifact: dict[str, Any], review: str
) -> ToolMessage:
    return message.model_copy(
        update={"content": content, "artifact": artifact | {"review": review}}
    )
