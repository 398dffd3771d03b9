"""Tools that let a planner, which sees only text, question, check, search and summarize videos."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from langchain_core.tools import BaseTool, ToolException
from pydantic import ConfigDict, Field, PrivateAttr, model_validator

from smartsight import Answer, LowConfidenceError, Moments, Progress, Summary, Verdict, Video
from smartsight.media.catalog import Catalog
from smartsight_integrations import _summary, _tools
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations.langchain.imposed_gate import report, report_scores

Result = tuple[str, dict[str, Any]]


def as_yes_no(claim: str) -> str:
    return f"{claim}\nIs that true of the video? Answer yes or no."


class VideoTool(EngineSettings, BaseTool):
    """The planner names one of `videos`, or a file under `root`, and can reach nothing else."""

    model_config = ConfigDict(extra="forbid")

    spec: ClassVar[_tools.Spec]
    method: ClassVar[str]  # of the engine

    videos: Mapping[str, Any] = Field(default={}, repr=False)
    root: Path | None = None
    on_progress: Callable[[Progress], object] | None = Field(default=None, exclude=True)
    response_format: Literal["content_and_artifact"] = "content_and_artifact"
    # What the planner got wrong goes back to it as text.
    handle_tool_error: Any = True
    handle_validation_error: Any = Field(default=str)
    _catalog: Catalog = PrivateAttr()

    @model_validator(mode="after")
    def _list_videos(self) -> Self:
        self._catalog = Catalog(self.videos, self.root)
        self.args_schema = _tools.schema_of(self.name, self.spec, self._catalog, bool(self.root))
        return self

    def video_for(self, arguments: Mapping[str, Any]) -> Video:
        return _tools.video_for(self._catalog, arguments)

    def has_video(self, name: str) -> bool:
        return name in self._catalog

    def some_videos(self, count: int) -> list[str]:
        return list(islice(self._catalog.names(), count))

    @abstractmethod
    def as_question(self, arguments: Mapping[str, Any]) -> str:
        """The same request for any other model."""

    @abstractmethod
    def _result(self, outcome: Any, arguments: Mapping[str, Any]) -> Result: ...

    def _run(self, **arguments: Any) -> Result:
        with self._telling_the_planner(arguments) as inputs:
            try:
                outcome = getattr(self.get_engine(), self.method)(*inputs, **self._options())
            except LowConfidenceError as error:
                outcome = error.answer
        return self._result(outcome, arguments)

    async def _arun(self, **arguments: Any) -> Result:
        engine = await self.aget_engine()
        with self._telling_the_planner(arguments) as inputs:
            try:
                outcome = await getattr(engine, f"a{self.method}")(*inputs, **self._options())
            except LowConfidenceError as error:
                outcome = error.answer
        return self._result(outcome, arguments)

    def _options(self) -> dict[str, Any]:
        return self.call_options({"on_progress": self.on_progress})

    @contextmanager
    def _telling_the_planner(self, arguments: Mapping[str, Any]) -> Iterator[list[Any]]:
        video = None
        try:
            video = self.video_for(arguments)
            yield [video, *(arguments[name] for name in self.spec.arguments)]
        except _tools.PLANNER_ERRORS as error:
            report(None)
            raise ToolException(_tools.error_text(error, video, arguments["video"])) from error


class VideoQATool(VideoTool):
    spec = _tools.ASK
    method = "ask"
    name: str = spec.name
    description: str = spec.description

    def as_question(self, arguments: Mapping[str, Any]) -> str:
        return str(arguments["question"])

    def _result(self, outcome: Answer, arguments: Mapping[str, Any]) -> Result:
        report(outcome)
        text = _tools.answer_text(outcome, self.on_low_confidence)
        content = _summary.with_verdict(text, outcome.metadata())
        return content, {**arguments, "text": text, "smartsight": outcome.metadata()}


class ClaimTool(VideoTool):
    """Its scores are the chance that a claim holds."""

    def as_question(self, arguments: Mapping[str, Any]) -> str:
        return as_yes_no(arguments["claim"])


class VerifyClaimTool(ClaimTool):
    spec = _tools.VERIFY
    method = "verify"
    name: str = spec.name
    description: str = spec.description

    def _result(self, outcome: Verdict, arguments: Mapping[str, Any]) -> Result:
        report(outcome.answer)
        scores = outcome.metadata()
        return _summary.of_claim(scores), {**arguments, "smartsight": scores}


class FindMomentsTool(ClaimTool):
    spec = _tools.FIND
    method = "find"
    name: str = spec.name
    description: str = spec.description

    def _result(self, outcome: Moments, arguments: Mapping[str, Any]) -> Result:
        report_scores(scores := outcome.metadata())
        text = _summary.of_moments(outcome)
        return text, {**arguments, "text": text, "smartsight": scores}


class SummarizeVideoTool(VideoTool):
    spec = _tools.SUMMARIZE
    method = "summarize"
    name: str = spec.name
    description: str = spec.description

    def as_question(self, arguments: Mapping[str, Any]) -> str:
        return "Summarize the video."

    def _result(self, outcome: Summary, arguments: Mapping[str, Any]) -> Result:
        # The planner reads every chapter that was not withheld, so the weakest of them counts.
        is_flagged = self.on_low_confidence == "flag"
        shown = [c.confidence for c in outcome.chapters if is_flagged or c.accepted is not False]
        scores = outcome.metadata() | {"confidence": min([outcome.confidence, *shown])}
        report_scores(scores)
        text = _summary.of_summary(outcome)
        return text, {**arguments, "text": text, "smartsight": scores}
