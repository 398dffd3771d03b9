"""Tools that let a planner, which sees only text, question videos and check statements."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, create_model, model_validator

from smartsight import Answer, InputError, LowConfidenceError, TimedOutError, Video, VideoError
from smartsight.confidence.gate import REFUSAL, is_likely
from smartsight.media.catalog import Catalog
from smartsight.media.sources import describe
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations._summary import chance, with_verdict
from smartsight_integrations.langchain.imposed_gate import report

_LISTED_VIDEOS = 50
Result = tuple[str, dict[str, Any]]


class _Range(BaseModel):
    start_s: float | None = Field(default=None, description="where to start looking, in seconds")
    end_s: float | None = Field(default=None, description="where to stop looking, in seconds")


class VideoTool(EngineSettings, BaseTool):
    """The planner names one of `videos`, or a file under `root`, and can reach nothing else."""

    model_config = ConfigDict(extra="forbid")

    videos: Mapping[str, Any] = Field(default={}, repr=False)
    root: Path | None = None
    response_format: Literal["content_and_artifact"] = "content_and_artifact"
    # What the planner got wrong goes back to it as text.
    handle_tool_error: Any = True
    handle_validation_error: Any = Field(default=str)
    _catalog: Catalog = PrivateAttr()

    @model_validator(mode="after")
    def _list_videos(self) -> Self:
        self._catalog = Catalog(self.videos, self.root)
        names = list(islice(self._catalog.names(), _LISTED_VIDEOS + 1))
        more = ", and others" if len(names) > _LISTED_VIDEOS else ""
        listing = f"the video's name: {', '.join(names[:_LISTED_VIDEOS])}{more}"
        # A folder may gain files, so only registered names can be listed in full.
        kind: Any = str if self.root or more else Literal[tuple(names)]
        name, description = self._subject()
        fields: dict[str, Any] = {
            "video": (kind, Field(description=listing)),
            name: (str, Field(description=description)),
            **{key: (field.annotation, field) for key, field in _Range.model_fields.items()},
        }
        self.args_schema = create_model(self.name, **fields)
        return self

    def video_for(self, arguments: Mapping[str, Any]) -> Video:
        return self._catalog.get(
            arguments["video"], arguments.get("start_s"), arguments.get("end_s")
        )

    @abstractmethod
    def as_question(self, arguments: Mapping[str, Any]) -> str:
        """The same request for any other model."""

    @abstractmethod
    def _subject(self) -> tuple[str, str]:
        """The name and description of the argument that is put to the video."""

    @contextmanager
    def _telling_the_planner(self, arguments: Mapping[str, Any]) -> Iterator[Video]:
        video = None
        try:
            yield (video := self.video_for(arguments))
        except (VideoError, InputError, TimedOutError) as error:
            report(None)
            # The planner knows the video by its name, and has no need of its path.
            text = (
                str(error).replace(describe(video.source), repr(arguments["video"]))
                if video
                else str(error)
            )
            raise ToolException(text) from error


class VideoQATool(VideoTool):
    name: str = "ask_video"
    description: str = (
        "Answer a question about a video. The result says how far to trust the answer."
    )

    def as_question(self, arguments: Mapping[str, Any]) -> str:
        return str(arguments["question"])

    def _subject(self) -> tuple[str, str]:
        return "question", "one question about what can be seen"

    def _run(self, **arguments: Any) -> Result:
        with self._telling_the_planner(arguments) as video:
            try:
                answer = self.get_engine().ask(
                    video, arguments["question"], **self.call_options({})
                )
            except LowConfidenceError as error:
                answer = error.answer
        return self._result(answer, arguments)

    async def _arun(self, **arguments: Any) -> Result:
        engine = await self.aget_engine()
        with self._telling_the_planner(arguments) as video:
            try:
                answer = await engine.aask(video, arguments["question"], **self.call_options({}))
            except LowConfidenceError as error:
                answer = error.answer
        return self._result(answer, arguments)

    def _result(self, answer: Answer, arguments: Mapping[str, Any]) -> Result:
        report(answer)
        withheld = answer.accepted is False and self.on_low_confidence != "flag"
        text = REFUSAL if withheld else answer.text
        content = with_verdict(text, answer.metadata())
        return content, {**arguments, "text": text, "smartsight": answer.metadata()}


class VerifyClaimTool(VideoTool):
    name: str = "verify_claim"
    description: str = "Check a statement against a video, and get the probability that it is true."

    def as_question(self, arguments: Mapping[str, Any]) -> str:
        return f"{arguments['claim']}\nIs that true of the video? Answer yes or no."

    def _subject(self) -> tuple[str, str]:
        return "claim", "one short statement about what can be seen"

    def _run(self, **arguments: Any) -> Result:
        with self._telling_the_planner(arguments) as video:
            verdict = self.get_engine().verify(video, arguments["claim"], **self.call_options({}))
        return self._result(verdict.answer, arguments)

    async def _arun(self, **arguments: Any) -> Result:
        engine = await self.aget_engine()
        with self._telling_the_planner(arguments) as video:
            verdict = await engine.averify(video, arguments["claim"], **self.call_options({}))
        return self._result(verdict.answer, arguments)

    def _result(self, answer: Answer, arguments: Mapping[str, Any]) -> Result:
        report(answer)
        likely = (
            "More likely true than false." if is_likely(answer.confidence) else "Not supported."
        )
        verdicts = {None: likely, True: "Supported.", False: "Not supported: do not act on it."}
        scores = answer.metadata()
        content = f"{verdicts[answer.accepted]} Probability that it is true: {chance(scores)}."
        return content, {**arguments, "smartsight": scores}
