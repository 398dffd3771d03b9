"""Running a tool only if the engine itself sees its condition."""

import asyncio
from collections.abc import Callable
from typing import Any

from llama_index.core.tools import BaseTool, FunctionTool, ToolOutput, adapt_to_async_tool

from smartsight import Verdict, Video
from smartsight.conditions import Condition
from smartsight.confidence import gate
from smartsight_integrations import _tools
from smartsight_integrations.llama_index.llm import SmartSightLLM, llm_with


def require(
    tool: BaseTool | Callable[..., Any],
    claim: str,
    *,
    video: _tools.VideoOfCall,
    llm: SmartSightLLM | None = None,
    **options: Any,
) -> FunctionTool:
    """Wrap a tool so that it runs only if the video shows the claim, whatever the agent says.

    Args:
        tool: The action, or a function to make it of.
        claim: A statement, in which `{name}` stands for the call's argument of that name.
        video: The video, or a function that takes the call's arguments and gives it.
        llm: The video model. The default one loads on first use.
        **options: The fields of `SmartSightLLM`, such as `min_confidence`.

    Example:
        >>> require(send_alert, "A person falls.", video="hall.mp4", min_confidence=0.6)
    """
    condition = Condition(claim)
    tool = tool if isinstance(tool, BaseTool) else FunctionTool.from_defaults(tool)
    condition.check_fits(tool.metadata.get_name(), _defaults(tool))
    return _Conditional(tool, condition, video, llm_with(llm, options))


def _defaults(tool: BaseTool) -> dict[str, Any]:
    """Each argument, with the value that it has if a call leaves it out."""
    fields = tool.metadata.get_parameters_dict()["properties"]
    fixed = tool.partial_params if isinstance(tool, FunctionTool) else {}
    return {name: field.get("default") for name, field in fields.items()} | fixed


class _Conditional(FunctionTool):
    """It is a `FunctionTool` because agents give their context to no other kind."""

    def __init__(
        self, tool: BaseTool, condition: Condition, video: _tools.VideoOfCall, llm: SmartSightLLM
    ) -> None:
        super().__init__(self.call, tool.metadata, self.acall)
        if isinstance(tool, FunctionTool):
            self.requires_context, self.ctx_param_name = tool.requires_context, tool.ctx_param_name
        self._tool = adapt_to_async_tool(tool)
        self._condition = condition
        self._video = video
        self._llm = llm

    def call(self, *args: Any, **kwargs: Any) -> ToolOutput:
        video = None
        try:
            video, claim = self._inputs(args, kwargs)
            verdict = self._llm.get_engine().verify(video, claim, **self._llm.call_options({}))
        except _tools.PLANNER_ERRORS as error:
            return self._unchecked(error, video)
        return self._refusal(claim, verdict) or self._tool.call(*args, **kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> ToolOutput:
        video = None
        try:
            video, claim = await asyncio.to_thread(self._inputs, args, kwargs)
            engine = await self._llm.aget_engine()
            verdict = await engine.averify(video, claim, **self._llm.call_options({}))
        except _tools.PLANNER_ERRORS as error:
            return self._unchecked(error, video)
        return self._refusal(claim, verdict) or await self._tool.acall(*args, **kwargs)

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Video, str]:
        fields = self.metadata.get_parameters_dict()["properties"]
        arguments = _defaults(self._tool) | dict(zip(fields, args, strict=False)) | kwargs
        return _tools.video_of_call(self._video, arguments), self._condition.claim(arguments)

    def _refusal(self, claim: str, verdict: Verdict) -> ToolOutput | None:
        scores = verdict.metadata()
        if gate.passes(scores, self._llm.min_confidence, self._llm.min_tac):
            return None
        return self._error(_tools.unmet(claim, scores), {"claim": claim, "smartsight": scores})

    def _unchecked(self, error: Exception, video: Video | None) -> ToolOutput:
        return self._error(_tools.unchecked(error, video), None)

    def _error(self, text: str, raw_output: object) -> ToolOutput:
        name = self.metadata.get_name()
        return ToolOutput(name, text, raw_input={}, raw_output=raw_output, is_error=True)
