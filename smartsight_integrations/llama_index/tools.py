"""Tools that let an agent question, check, search and summarize videos that it names."""

from collections.abc import Callable, Mapping
from typing import Any

from llama_index.core.tools import FunctionTool

from smartsight import LowConfidenceError, Progress, Video
from smartsight.base.files import FilePath
from smartsight.media import VideoSource
from smartsight.media.catalog import Catalog
from smartsight_integrations import _summary, _tools
from smartsight_integrations.llama_index.llm import SmartSightLLM, llm_with


def video_tools(
    llm: SmartSightLLM | None = None,
    *,
    videos: Mapping[str, Video | VideoSource] | None = None,
    root: FilePath | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> list[FunctionTool]:
    """Make the tools `ask_video`, `verify_claim`, `find_moments` and `summarize_video`.

    Args:
        llm: The video model. The default one loads on first use.
        videos: The videos that the agent may name, by their names.
        root: A folder whose videos it may name too. It can reach nothing else.
        on_progress: Called as each tool works.
        **options: The fields of `SmartSightLLM`, such as `min_confidence`.

    Example:
        >>> FunctionAgent(tools=video_tools(root="videos"), llm=planner)
    """
    model = llm_with(llm, options)
    catalog = Catalog(videos or {}, root)

    def of_answer(answer: Any) -> str:
        text = _tools.answer_text(answer, model.on_low_confidence)
        return _summary.with_verdict(text, answer.metadata())

    def tool(spec: _tools.Spec, method: str, as_text: Callable[[Any], str]) -> FunctionTool:
        call_options = model.call_options({"on_progress": on_progress})
        schema = _tools.schema_of(spec.name, spec, catalog, may_grow=root is not None)

        def inputs(arguments: dict[str, Any]) -> list[Any]:
            given = schema.model_validate(arguments).model_dump()
            return [_tools.video_for(catalog, given), *(given[name] for name in spec.arguments)]

        def run(**arguments: Any) -> str:
            given = inputs(arguments)
            try:
                return as_text(getattr(model.get_engine(), method)(*given, **call_options))
            except (LowConfidenceError, *_tools.PLANNER_ERRORS) as error:
                return failed(error, given[0], arguments["video"])

        async def arun(**arguments: Any) -> str:
            given = inputs(arguments)
            engine = await model.aget_engine()
            try:
                return as_text(await getattr(engine, f"a{method}")(*given, **call_options))
            except (LowConfidenceError, *_tools.PLANNER_ERRORS) as error:
                return failed(error, given[0], arguments["video"])

        return FunctionTool.from_defaults(
            run, spec.name, spec.description, fn_schema=schema, async_fn=arun
        )

    def failed(error: Exception, video: Video, name: str) -> str:
        if isinstance(error, LowConfidenceError):
            return of_answer(error.answer)
        # An agent gives a tool's error to its planner as text, and marks it as an error.
        raise type(error)(_tools.error_text(error, video, name)) from error

    return [
        tool(_tools.ASK, "ask", of_answer),
        tool(_tools.VERIFY, "verify", lambda verdict: _summary.of_claim(verdict.metadata())),
        tool(_tools.FIND, "find", _summary.of_moments),
        tool(_tools.SUMMARIZE, "summarize", _summary.of_summary),
    ]
