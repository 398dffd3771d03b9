"""Running a tool only if the engine itself sees its condition."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from langchain.agents.middleware import ModelRequest
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.func import task

from smartsight import InputError, Video
from smartsight.language import replies
from smartsight.messages import videos_in
from smartsight_integrations import _tools
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations.langchain.chat_model import ChatSmartSight
from smartsight_integrations.langchain.imposed_gate import models_in, report
from smartsight_integrations.langchain.messages import latest_video_blocks, to_engine
from smartsight_integrations.langchain.middleware.handover import question_for
from smartsight_integrations.langchain.middleware.model_answers import ModelAnswers
from smartsight_integrations.langchain.middleware.policy import approves, scores_of
from smartsight_integrations.langchain.middleware.tool_answers import (
    ToolAnswers,
    ToolResult,
    as_edited,
    is_usable,
)
from smartsight_integrations.langchain.tools import VideoTool, as_yes_no


class _Check(NamedTuple):
    settings: EngineSettings
    video: Video
    claim: str


class Conditions(ModelAnswers, ToolAnswers):
    _driver: ChatSmartSight | None = None  # the agent's own model, which a tool's request lacks

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        if self._has_condition(request := as_edited(request)):
            judge = task(self._judge) if self._action == "interrupt" else None
            # A task's result is in the checkpoint, so a person decides on what they were shown.
            outcome = judge(request).result() if judge else self._judge(request)
            if refusal := self._refusal(request, outcome):
                return refusal
        return super().wrap_tool_call(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if self._has_condition(request := as_edited(request)):
            judge: Any = task(self._ajudge) if self._action == "interrupt" else self._ajudge
            if refusal := self._refusal(request, await judge(request)):
                return refusal
        return await super().awrap_tool_call(request, handler)

    def _attempts(self, request: ModelRequest[Any]) -> Iterator[tuple[ModelRequest[Any], bool]]:
        if self._conditions and isinstance(model := models_in(request.model)[0], ChatSmartSight):
            self._driver = model
        return super()._attempts(request)

    def _has_condition(self, request: ToolCallRequest) -> bool:
        """A misspelt name would leave its tool without a condition, so it is an error."""
        called = request.tool_call["name"]
        known = {called, *(tool.name for tool in request.runtime.tools)}
        if unknown := sorted(self._conditions.keys() - known):
            raise InputError(f"require names {unknown[0]!r}, and the agent has no such tool.")
        if request.tool and (condition := self._conditions.get(called)):
            condition.check_fits(called, request.tool.args)
        return called in self._conditions

    def _judge(self, request: ToolCallRequest) -> dict[str, Any]:
        check = None
        try:
            check = self._check_for(request)
            options = check.settings.call_options({})
            verdict = check.settings.get_engine().verify(check.video, check.claim, **options)
        except _tools.PLANNER_ERRORS as error:
            return _unchecked(error, check)
        outcome = self._outcome(check, verdict.metadata())
        if self._fallback and self._is_doubtful(_as_message(outcome)):
            with self._gating_tool() as imposed:
                imposed.hold_back_streams()
                return self._overruled(outcome, self._fallback.invoke([self._question(check)]))
        return outcome

    async def _ajudge(self, request: ToolCallRequest) -> dict[str, Any]:
        check = None
        try:
            check = await asyncio.to_thread(self._check_for, request)
            engine, options = await check.settings.aget_engine(), check.settings.call_options({})
            verdict = await engine.averify(check.video, check.claim, **options)
        except _tools.PLANNER_ERRORS as error:
            return _unchecked(error, check)
        outcome = self._outcome(check, verdict.metadata())
        if self._fallback and self._is_doubtful(_as_message(outcome)):
            question = await asyncio.to_thread(self._question, check)
            with self._gating_tool() as imposed:
                imposed.hold_back_streams()
                return self._overruled(outcome, await self._fallback.ainvoke([question]))
        return outcome

    def _check_for(self, request: ToolCallRequest) -> _Check:
        arguments = _arguments(request)
        claim = self._conditions[request.tool_call["name"]].claim(arguments)
        tools = [tool for tool in request.runtime.tools if isinstance(tool, VideoTool)]
        tool = None
        if self._video is not None:
            video = _tools.video_of_call(self._video, arguments)
        else:
            video, tool = _video_in_question(request, tools)
        settings = self._verifier or tool or self._driver or next(iter(tools), None)
        if settings is None:
            settings = self._verifier = EngineSettings()
        return _Check(settings, video, claim)

    def _outcome(self, check: _Check, scores: dict[str, Any]) -> dict[str, Any]:
        outcome = {"claim": check.claim, "smartsight": scores}
        return outcome | {"is_met": self._passes(_as_message(outcome))}

    def _question(self, check: _Check) -> HumanMessage:
        assert self._fallback
        return question_for(self._fallback, check.video, as_yes_no(check.claim), check.settings)

    def _overruled(self, outcome: dict[str, Any], reply: AIMessage) -> dict[str, Any]:
        is_trusted = self._fallback_passes(reply) and is_usable(reply, is_claim=True)
        return outcome | {"is_met": is_trusted and replies.verdict(reply.text) is True}

    def _refusal(self, request: ToolCallRequest, outcome: dict[str, Any]) -> ToolMessage | None:
        if outcome["is_met"]:
            return None
        call = request.tool_call
        artifact: dict[str, Any] = {"review": "blocked"}
        if scores := scores_of(_as_message(outcome)):
            text = _tools.unmet(outcome["claim"], scores)
            shown = {"claim": outcome["claim"], "smartsight": scores | {"accepted": False}}
            artifact |= shown
            if self._action == "interrupt":
                if approves(tool_calls=[{"name": call["name"], "args": call["args"]}], **shown):
                    return None
                artifact["review"] = "rejected"
        else:
            text = outcome["text"]
        report(None)  # This agent may be a tool of another, which must not act on it either.
        return ToolMessage(
            text, tool_call_id=call["id"], name=call["name"], status="error", artifact=artifact
        )


def _arguments(request: ToolCallRequest) -> dict[str, Any]:
    """Those that the tool will get: with its defaults, and without any that it does not take."""
    given = request.tool_call["args"]
    fields = request.tool.args if request.tool else {name: {} for name in given}
    return {name: given.get(name, field.get("default")) for name, field in fields.items()}


def _video_in_question(
    request: ToolCallRequest, tools: list[VideoTool]
) -> tuple[Video, VideoTool | None]:
    """The one that the call names, or else the latest that was shown or asked about.

    Any range that the planner chose is left out, as it could hide what speaks against the claim.
    """
    if tools and (named := _arguments(request).get("video")):
        tool = next((tool for tool in tools if tool.has_video(str(named))), tools[0])
        return tool.video_for({"video": str(named)}), tool  # it raises if no tool has it
    by_name = {tool.name: tool for tool in tools}
    for message in reversed(request.state["messages"]):
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        asked = {
            str(call["args"].get("video")): by_name[call["name"]]
            for call in calls
            if call["name"] in by_name
        }
        if asked:
            return _only(asked)
        if blocks := latest_video_blocks([message]):
            return _only_shown(blocks)
    if blocks := request.state.get("smartsight_video"):
        return _only_shown(blocks)
    return _only({name: tool for tool in tools for name in tool.some_videos(2)})


def _only(tools: dict[str, VideoTool]) -> tuple[Video, VideoTool]:
    if len(tools) != 1:
        raise InputError("It is not clear which video it is about. Ask about that one alone first.")
    [(name, tool)] = tools.items()
    return tool.video_for({"video": name}), tool


def _only_shown(blocks: list[dict[str, Any]]) -> tuple[Video, None]:
    if len(videos := videos_in(to_engine([HumanMessage([*blocks])]))) != 1:
        raise InputError("It is not clear which of the conversation's videos it is about.")
    return videos[0], None


def _unchecked(error: Exception, check: _Check | None) -> dict[str, Any]:
    return {"is_met": False, "text": _tools.unchecked(error, check.video if check else None)}


def _as_message(outcome: dict[str, Any]) -> ToolMessage:
    """The form in which the policy reads scores."""
    return ToolMessage("", tool_call_id="", artifact=outcome)
