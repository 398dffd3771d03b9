"""Judging the replies of the model that drives the agent."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import (
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.types import Command

from smartsight import LowConfidenceError
from smartsight.confidence import gate
from smartsight_integrations.langchain.imposed_gate import ImposedGate
from smartsight_integrations.langchain.messages import latest_video_blocks
from smartsight_integrations.langchain.middleware import handover
from smartsight_integrations.langchain.middleware.policy import (
    Policy,
    approves,
    is_scored,
    rejected_scores,
    scores_of,
)
from smartsight_integrations.langchain.middleware.record import State, round_failed, round_passed
from smartsight_integrations.langchain.replies import to_message
from smartsight_integrations.langchain.tools import VideoTool

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]
_Recorded = ExtendedModelResponse[Any]


class ModelAnswers(Policy):
    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> _Recorded:
        if approved := _approved(request):
            if request.response_format is None:
                return _recorded(request, ModelResponse([approved]))
            request = handover.replaying(request, approved)
        for attempt, is_fallback in self._attempts(request):
            response = None
            with self._gating(attempt, is_fallback) as imposed:
                response = handler(attempt)
            if response and (passed := self._passed(attempt, response, is_fallback)):
                return _recorded(request, passed)
        return self._withheld(attempt, response, imposed)

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Recorded:
        if approved := _approved(request):
            if request.response_format is None:
                return _recorded(request, ModelResponse([approved]))
            request = handover.replaying(request, approved)
        for attempt, is_fallback in self._attempts(request):
            response = None
            with self._gating(attempt, is_fallback) as imposed:
                response = await handler(attempt)
            if response and (passed := self._passed(attempt, response, is_fallback)):
                return _recorded(request, passed)
        return self._withheld(attempt, response, imposed)

    @hook_config(can_jump_to=["model", "end"])
    def after_model(self, state: State, runtime: Any) -> dict[str, Any] | None:
        """A person is asked here, where resuming does not run the model again."""
        last = state["messages"][-1]
        review = last.response_metadata.get("review")
        if review != "pending" or not (fields := state.get("smartsight_held")):
            return {"jump_to": "end"} if review == "blocked" else None
        held = AIMessage(**fields)
        calls = [{"name": call["name"], "args": call["args"]} for call in held.tool_calls]
        if approves(text=held.text, tool_calls=calls, smartsight=rejected_scores(held)):
            metadata = held.response_metadata | {"review": "approved"}
            return {
                "messages": [RemoveMessage(str(last.id))],
                "smartsight_held": fields | {"response_metadata": metadata},
                "jump_to": "model",
            }
        refusal = _in_place_of(held, gate.REFUSAL, "rejected").model_copy(update={"id": last.id})
        return {"messages": [refusal], "smartsight_held": None, "jump_to": "end"}

    @hook_config(can_jump_to=["model", "end"])
    async def aafter_model(self, state: State, runtime: Any) -> dict[str, Any] | None:
        return self.after_model(state, runtime)

    def _attempts(self, request: _Request) -> Iterator[tuple[_Request, bool]]:
        """The requests to try in turn, each with whether it goes to the fallback."""
        yield handover.with_video(request, _video(request)), False
        if fallback := self._fallback:
            # LangChain asks for a chat model, but a wrapped one works too.
            other = request.override(model=fallback)  # type: ignore[arg-type]
            yield handover.with_video(other, _video(request)), True

    @contextmanager
    def _gating(self, request: _Request, is_fallback: bool) -> Iterator[ImposedGate]:
        """A `ChatSmartSight` rejects its answer before any of it reaches a stream or callback.
        Any other model's reply is kept out of the stream until it has been judged."""
        imposed = ImposedGate(self._thresholds, needs_pass=_needs_pass(request))
        may_stream = is_fallback or handover.gates_itself(request.model)
        if not (may_stream and handover.video_shown(request)):
            imposed.hold_back_streams()
        with imposed.applied(), suppress(LowConfidenceError):
            yield imposed

    def _passed(
        self, request: _Request, response: _Response, is_fallback: bool
    ) -> _Response | None:
        """The response as it may be delivered, or None if it has no pass."""
        reply = _reply(response)
        if reply.response_metadata.get("review") == "approved" and _approved(request):
            return response
        if is_scored(reply):
            return response if self._passes(reply) else None
        called = {call["name"] for call in reply.tool_calls}
        if response.structured_response is not None and called & _video_tools(request):
            return None  # The object was written before the question had an answer.
        if not _needs_pass(request):
            return response
        if is_fallback and handover.video_shown(request) and self._fallback_passes(reply):
            return response
        # A planner that holds the video may still ask about it, but its own words have no pass.
        if called and called <= _video_tools(request) | self._allow:
            return replace(response, result=[_without_text(reply)])
        return None

    def _withheld(
        self, request: _Request, response: _Response | None, imposed: ImposedGate
    ) -> _Recorded:
        if imposed.rejected:
            doubtful = to_message(imposed.rejected, handover.name_of(request.model))
        else:
            doubtful = _reply(response or ModelResponse([]))
        if self._action != "interrupt":
            refusal = _in_place_of(doubtful, gate.REFUSAL, "blocked")
            return _recorded(request, ModelResponse([refusal]))
        pending = _in_place_of(doubtful, "", "pending")
        return _recorded(request, ModelResponse([pending]), held=doubtful)


def _recorded(request: _Request, response: _Response, held: AIMessage | None = None) -> _Recorded:
    """Each video question counts as failed until its answer passes, as none may ever come."""
    reply = _reply(response)
    calls = reply.tool_calls
    update: dict[str, Any] = {
        "smartsight_held": held.model_dump() if held else None,
        "smartsight_passed_calls": [call["id"] for call in calls],
    }
    video_tools = _video_tools(request)
    if questions := {call["id"]: False for call in calls if call["name"] in video_tools}:
        # The tools' answers find their round by the id of this reply.
        reply.id = reply.id or str(uuid4())
        update["smartsight_round"] = {"id": reply.id, "answers": questions}
    if (video := _video(request)) != request.state.get("smartsight_video", []):
        update["smartsight_video"] = video
    return ExtendedModelResponse(response, Command(update=update))


def _video(request: _Request) -> Any:
    """The blocks of the latest video, though a summary may have taken it out of the messages."""
    return (
        handover.video_shown(request)
        or latest_video_blocks(request.state["messages"])
        or request.state.get("smartsight_video", [])
    )


def _needs_pass(request: _Request) -> bool:
    """Whether even a reply without scores is withheld."""
    if request.response_format is not None and round_failed(request.state):
        return True  # An object has no room to say that the video gave no answer.
    return bool(_video(request)) and not round_passed(request.state)


def _video_tools(request: _Request) -> set[str]:
    return {tool.name for tool in request.tools if isinstance(tool, VideoTool)}


def _approved(request: _Request) -> AIMessage | None:
    held: Any = request.state.get("smartsight_held")
    if held and held["response_metadata"].get("review") == "approved":
        return AIMessage(**held)
    return None


def _reply(response: _Response) -> AIMessage:
    return next((m for m in response.result if isinstance(m, AIMessage)), AIMessage(""))


def _without_text(reply: AIMessage) -> AIMessage:
    blocks = [] if isinstance(reply.content, str) else reply.content
    kept = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
    return reply.model_copy(update={"content": kept or ""})


def _in_place_of(doubtful: AIMessage, text: str, review: str) -> AIMessage:
    metadata = {"smartsight": rejected_scores(doubtful), "review": review, "finish_reason": "stop"}
    # Another model's metadata is dropped, because it may quote the withheld text.
    if scores_of(doubtful):
        metadata = doubtful.response_metadata | metadata
    return AIMessage(text, response_metadata=metadata, usage_metadata=doubtful.usage_metadata)
