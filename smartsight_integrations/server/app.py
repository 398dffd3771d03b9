"""The routes."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from smartsight import SmartSightError, VideoError
from smartsight.calls import Engine
from smartsight.confidence.profile import profile_for
from smartsight_integrations.server import completions
from smartsight_integrations.server.guard import UPLOAD_PATH, Guard, Load, refusal
from smartsight_integrations.server.metrics import Counting, Metrics
from smartsight_integrations.server.reading import Reader
from smartsight_integrations.server.responses import EventLines, Relay, Whole, described
from smartsight_integrations.server.running import Handle, Work
from smartsight_integrations.server.service import Service
from smartsight_integrations.server.uploads import Uploads
from smartsight_integrations.wire import requests
from smartsight_integrations.wire.results import ErrorBody
from smartsight_integrations.wire.settings import ServerSettings

if TYPE_CHECKING:  # `smartsight mcp` imports this package, and has to start quickly
    from smartsight import Library

_SWEEP_S = 10
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "media-src blob:; img-src data:; frame-ancestors 'none'; form-action 'none'"
)
_Respond = Callable[[Request, Work, Whole], Response]


def create_app(
    engine: Engine,
    settings: ServerSettings | None = None,
    *,
    library: Library | None = None,
    api_key: str | None = None,
) -> FastAPI:
    """The server as an ASGI application. `smartsight serve` runs it; see `docs/server.md`.

    Args:
        engine: Its options are every request's defaults, and its `media_root` the only paths read.
        settings: The limits, and the names that the server goes by.
        library: Adds the routes that search and ask it.
        api_key: What requests have to bring.
    """
    settings = settings or ServerSettings()
    uploads = Uploads(settings)
    load = Load(settings.max_requests)
    metrics = Metrics(load, uploads)
    pool = ThreadPoolExecutor(settings.max_requests, "smartsight-request")
    reader = Reader(uploads, engine.options.media_root)
    service = Service(engine, reader, metrics.count_answer)

    def respond(request: Request, work: Work, form: Whole) -> Response:
        wants_events = requests.EVENTS in request.headers.get("accept", "")

        def run(handle: Handle) -> Any:
            try:
                return work(handle)
            except VideoError as error:
                raise VideoError(reader.without_root(str(error))) from None

        return Relay(run, EventLines() if wants_events else form, pool)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(_sweep(uploads))
        yield
        sweeping.cancel()

    app = FastAPI(
        title="SmartSight",
        version=version("smartsight-integrations"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        responses={"4XX": {"model": ErrorBody}, "5XX": {"model": ErrorBody}},
    )
    _add_openai_routes(app, engine, service, respond)
    _add_file_routes(app, uploads)
    calls: dict[str, tuple[Any, Callable[[Any, Handle], Any]]] = {
        "verify": (requests.ClaimRequest, service.verify),
        "find": (requests.ClaimRequest, service.find),
        "summarize": (requests.AboutVideo, service.summarize),
        "chance_of_yes": (requests.QuestionRequest, service.chance_of_yes),
        "count_tokens": (requests.ChatRequest, service.count_tokens),
        "tokenize": (requests.TextRequest, service.tokenize),
    }
    if library:
        calls["library/search"] = requests.SearchRequest, partial(service.search, library)
        calls["library/ask"] = requests.LibraryRequest, partial(service.ask_library, library)
    for name, (body_type, work) in calls.items():
        app.post(f"/v1/{name}", name=name)(_endpoint(body_type, work, respond))
    _add_operators_routes(app, load, metrics)
    _add_page(app)
    for kind in (HTTPException, RequestValidationError, SmartSightError):
        app.add_exception_handler(kind, _in_openai_form)
    app.add_middleware(Guard, settings, api_key, load)
    app.add_middleware(Counting, metrics)
    return app


def _endpoint(body_type: Any, work: Callable[[Any, Handle], Any], respond: _Respond) -> Any:
    async def endpoint(body: body_type, request: Request) -> Response:
        return respond(request, partial(work, body), Whole())

    return endpoint


def _add_openai_routes(app: FastAPI, engine: Engine, service: Service, respond: _Respond) -> None:
    card = {
        "id": engine.model_name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "smartsight",
        "max_model_len": engine.context_tokens,
        "fingerprint": engine.fingerprint,
        "settings_digest": _settings_digest(engine),
    }

    @app.post("/v1/chat/completions")
    async def chat(body: requests.ChatRequest, request: Request) -> Response:
        heading = completions.heading(engine.model_name)
        has_usage = bool(body.stream_options and body.stream_options.include_usage)
        form = completions.Chunks(heading, has_usage) if body.stream else Whole()
        return respond(request, lambda handle: heading | service.chat(body, handle), form)

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [card]}

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        return card


def _settings_digest(engine: Engine) -> str:
    """It changes with anything that changes answers, so that a client's cache can tell."""
    profile = profile_for(engine.fingerprint, engine.options.calibration)
    precision = engine.load_options.model_dump(include={"dtype", "quantize"})
    facts = engine.fingerprint, precision, engine.options.model_dump(), profile.model_dump_json()
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _add_file_routes(app: FastAPI, uploads: Uploads) -> None:
    @app.post(UPLOAD_PATH)
    def upload(file: UploadFile) -> dict[str, Any]:
        return uploads.add(file.file, file.size or 0, file.filename or "upload").as_json()

    @app.get(UPLOAD_PATH + "/{file_id}")
    async def retrieve(file_id: str) -> dict[str, Any]:
        return uploads.get(file_id).as_json()

    @app.delete(UPLOAD_PATH + "/{file_id}")
    async def delete(file_id: str) -> dict[str, Any]:
        uploads.delete(file_id)
        return {"id": file_id, "object": "file", "deleted": True}


def _add_operators_routes(app: FastAPI, load: Load, metrics: Metrics) -> None:
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> dict[str, str]:
        if load.is_full:
            raise HTTPException(503, "The server's queue is full.")
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _add_page(app: FastAPI) -> None:
    folder = files(__package__)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        headers = {"Content-Security-Policy": _PAGE_POLICY}
        return HTMLResponse((folder / "page.html").read_bytes(), headers=headers)

    @app.get("/page.js", include_in_schema=False)
    def script() -> Response:
        return Response((folder / "page.js").read_bytes(), media_type="text/javascript")


async def _in_openai_form(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # Of the forms that a value may take, the one that it got furthest in is the one meant.
        deepest = max(error.errors(), key=lambda problem: len(problem["loc"]))
        error = HTTPException(400, f"Bad request: {_problem(deepest)}")
    if isinstance(error, HTTPException):
        return refusal(error)
    status, body = described(error)
    return JSONResponse(body, status)


def _problem(problem: dict[str, Any]) -> str:
    if problem["type"] == "json_invalid" or len(problem["loc"]) == 1:
        return "the body has to be a JSON object, sent with Content-Type: application/json"
    keys = (ascii(part).strip("'") for part in problem["loc"][1:])
    name = ".".join(key for key in keys if "[" not in key)  # pydantic names the types that it tried
    if name in requests.OPERATORS_OPTIONS:
        return f"{name} is for the server's operator to set"
    reason = "no such option" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{name}: {reason}"


async def _sweep(uploads: Uploads) -> None:
    while True:
        await asyncio.sleep(_SWEEP_S)
        uploads.drop_stale()
