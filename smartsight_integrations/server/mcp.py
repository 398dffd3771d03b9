"""A folder's videos as tools for an MCP client."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.types import ASGIApp

import smartsight
from smartsight import LowConfidenceError, Progress, SmartSightError, Video
from smartsight.base.control import Control
from smartsight.base.files import user_path
from smartsight.calls import Engine
from smartsight.media.catalog import Catalog
from smartsight_integrations import _summary, _tools
from smartsight_integrations.server.guard import Guard, Load
from smartsight_integrations.server.running import Done, Handle, events
from smartsight_integrations.wire.settings import ServerSettings

_MOST_LISTED = 200
_THREADS = 8

Name = Annotated[str, Field(description="the video's path in the folder; see list_videos")]
Question = Annotated[str, Field(description=_tools.ASK.arguments["question"])]
Claim = Annotated[str, Field(description=_tools.VERIFY.arguments["claim"])]
Seconds = Annotated[float | None, Field(description="a bound of the range to look at, in seconds")]


class Scored(BaseModel):
    text: str = Field(description="the result in words, with how far to trust it")
    smartsight: dict[str, Any] = Field(description="confidence, accepted, evidence and the rest")


class Found(BaseModel):
    video: str
    start_s: float
    end_s: float
    relevance: float
    text: str
    screen: str


class Hits(BaseModel):
    hits: list[Found]
    unreadable: list[str] = Field(description="videos that could not be searched")


class Listing(BaseModel):
    videos: list[str]
    has_more: bool


class VideoTools:
    """The models load on first use, so that a client's handshake does not wait for them."""

    def __init__(
        self, folder: str, load_engine: Callable[[], Engine], store: Path, indexing: dict[str, Any]
    ) -> None:
        self._catalog = Catalog({}, folder)
        self._root = user_path(folder).resolve()
        self._engine = cache(load_engine)
        self._loading = threading.Lock()
        self._store = store
        self._library = cache(lambda: smartsight.Library(store, **indexing))
        self._indexing = threading.Lock()
        self._pool = ThreadPoolExecutor(_THREADS, "smartsight-mcp")

    async def ask_video(
        self,
        video: Name,
        question: Question,
        context: Context,
        start_s: Seconds = None,
        end_s: Seconds = None,
    ) -> Scored:
        def ask(engine: Engine, source: Video, options: dict[str, Any]) -> Scored:
            try:
                answer = engine.ask(source, question, **options)
            except LowConfidenceError as error:
                answer = error.answer
            text = _tools.answer_text(answer, engine.options.on_low_confidence)
            scores = answer.metadata()
            return Scored(text=_summary.with_verdict(text, scores), smartsight=scores)

        return await self._about(video, start_s, end_s, ask, context)

    async def verify_claim(
        self,
        video: Name,
        claim: Claim,
        context: Context,
        start_s: Seconds = None,
        end_s: Seconds = None,
    ) -> Scored:
        def verify(engine: Engine, source: Video, options: dict[str, Any]) -> Scored:
            scores = engine.verify(source, claim, **options).metadata()
            return Scored(text=_summary.of_claim(scores), smartsight=scores)

        return await self._about(video, start_s, end_s, verify, context)

    async def find_moments(
        self,
        video: Name,
        claim: Claim,
        context: Context,
        start_s: Seconds = None,
        end_s: Seconds = None,
    ) -> Scored:
        def find(engine: Engine, source: Video, options: dict[str, Any]) -> Scored:
            moments = engine.find(source, claim, **options)
            return Scored(text=_summary.of_moments(moments), smartsight=moments.metadata())

        return await self._about(video, start_s, end_s, find, context)

    async def summarize_video(
        self, video: Name, context: Context, start_s: Seconds = None, end_s: Seconds = None
    ) -> Scored:
        def summarize(engine: Engine, source: Video, options: dict[str, Any]) -> Scored:
            summary = engine.summarize(source, **options)
            return Scored(text=_summary.of_summary(summary), smartsight=summary.metadata())

        return await self._about(video, start_s, end_s, summarize, context)

    async def search_videos(
        self, query: str, context: Context, count: Annotated[int, Field(ge=1, le=50)] = 5
    ) -> Hits:
        """Find moments in all the videos, by what is shown or said. New ones are indexed first."""
        return await self._followed(partial(self._search, query, count), context)

    def list_videos(self) -> Listing:
        """Name the videos that the other tools take, each with its length."""
        names = list(islice(self._catalog.names(), _MOST_LISTED + 1))
        listed = list(map(self._catalog.with_length, names[:_MOST_LISTED]))
        return Listing(videos=listed, has_more=len(names) > _MOST_LISTED)

    def _search(self, query: str, count: int, handle: Handle) -> Hits:
        control = Control(handle.cancel, handle.emit)
        with self._indexing:
            self._store.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds transcripts
            library = self._library()
            changes = library.add(
                self._root,
                on_progress=lambda n, total: control.checkpoint("scanning", int(n), total),
            )
        hits = library.search(query, count, lambda each: bool(self._name_of(each.file_path)))
        return Hits(
            hits=[Found(video=self._name_of(h.segment.file_path), **h.metadata()) for h in hits],
            unreadable=list(filter(None, map(self._name_of, changes.failed))),
        )

    def _name_of(self, path: str) -> str:
        """It is empty for a file outside the folder, which a store or a link may lead to."""
        file = Path(path).resolve()
        return file.relative_to(self._root).as_posix() if file.is_relative_to(self._root) else ""

    async def _about(
        self,
        name: str,
        start_s: float | None,
        end_s: float | None,
        call: Callable[[Engine, Video, dict[str, Any]], Scored],
        context: Context,
    ) -> Scored:
        def work(handle: Handle) -> Scored:
            video = self._catalog.get(name, start_s, end_s)
            options = handle.options() | {"media_root": self._root}  # for subtitles that are links
            try:
                with self._loading:
                    engine = self._engine()
                return call(engine, video, options)
            except SmartSightError as error:
                raise ToolError(_tools.error_text(error, video, name)) from error

        return await self._followed(work, context)

    async def _followed[T](self, work: Callable[[Handle], T], context: Context) -> T:
        steps = 0  # MCP's progress may never fall, and each of our stages starts again
        try:
            async with aclosing(events(work, self._pool, threading.Event())) as following:
                async for event in following:
                    if isinstance(event, Progress):
                        steps += 1
                        message = f"{event.stage}: {event.done} of {event.total}"
                        await context.report_progress(steps, message=message)
                    elif isinstance(event, Done):
                        result: T = event.result
        except SmartSightError as error:
            raise ToolError(str(error)) from error
        return result


def mcp_server(tools: VideoTools) -> MCPServer:
    server = MCPServer(
        "smartsight", version=version("smartsight-integrations"), log_level="WARNING"
    )
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for spec in (_tools.ASK, _tools.VERIFY, _tools.FIND, _tools.SUMMARIZE):
        server.add_tool(getattr(tools, spec.name), description=spec.description, annotations=hints)
    server.add_tool(tools.search_videos, annotations=hints)
    server.add_tool(tools.list_videos, annotations=hints)
    return server


def http_app(server: MCPServer, settings: ServerSettings, api_key: str | None) -> ASGIApp:
    """Our guard checks the host, the origin and the key, by the rules of `smartsight serve`."""
    ours = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(transport_security=ours)
    return Guard(app, settings, api_key, Load(settings.max_requests))
