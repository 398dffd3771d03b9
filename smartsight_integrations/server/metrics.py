"""What the server tells Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smartsight import Answer
from smartsight_integrations.server.guard import Load
from smartsight_integrations.server.uploads import Uploads

_SECONDS = 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 60, 300, 1800


class Metrics:
    def __init__(self, load: Load, uploads: Uploads) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "smartsight_requests", "Requests that ended", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "smartsight_request_seconds",
            "Their times",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._answers = Counter(
            "smartsight_answers", "By the gate's verdict", ["accepted"], registry=registry
        )
        running = Gauge("smartsight_requests_running", "Running or waiting", registry=registry)
        running.set_function(lambda: load.count)
        stored = Gauge("smartsight_upload_bytes", "Uploads that are kept", registry=registry)
        stored.set_function(lambda: uploads.nbytes)

    def count_answer(self, answer: Answer) -> None:
        self._answers.labels(str(answer.accepted).lower()).inc()


class Counting:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 500
        started_s = time.perf_counter()

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                # The route's pattern, since a label for each path that is sent would never end.
                route = getattr(scope.get("route"), "path", "none")
                self._metrics.requests.labels(route, status).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - started_s)
