"""The work behind each route. These run in threads, and return plain JSON."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from smartsight import Answer, LowConfidenceError, Message
from smartsight.calls import Engine
from smartsight.confidence import gate
from smartsight.options import LIBRARY_ON_LOW_CONFIDENCE, SourceOptions
from smartsight_integrations import _summary
from smartsight_integrations.server import policy
from smartsight_integrations.server.completions import completion
from smartsight_integrations.server.reading import Reader
from smartsight_integrations.server.running import Handle
from smartsight_integrations.wire import requests
from smartsight_integrations.wire.results import answer_as_json

if TYPE_CHECKING:
    from smartsight import Library

Json = dict[str, Any]


class Service:
    def __init__(
        self, engine: Engine, reader: Reader, on_answer: Callable[[Answer], object]
    ) -> None:
        self._engine = engine
        self._reader = reader
        self._on_answer = on_answer

    def chat(self, body: requests.ChatRequest, handle: Handle) -> Json:
        options = self._options(body, handle)
        messages = self._reader.messages(body.messages)
        action = options.get("on_low_confidence", self._engine.options.on_low_confidence)
        rejection = {}
        try:
            if body.stream:
                answer = self._stream(messages, options, handle)
            else:
                answer = self._engine.chat(messages, **options)
        except LowConfidenceError as error:
            answer, rejection = error.answer, {"rejection": str(error)}
        answer = policy.as_it_may_leave(answer, action)
        is_refusal = answer.accepted is False and action != "flag"
        return completion(answer, is_refusal) | self._scores(answer, body) | rejection

    def count_tokens(self, body: requests.ChatRequest, handle: Handle) -> Json:
        messages = self._reader.messages(body.messages)
        return {"count": self._engine.count_tokens(messages, **self._options(body, handle))}

    def tokenize(self, body: requests.TextRequest, _: Handle) -> Json:
        return {"tokens": self._engine.tokenize(body.text)}

    def verify(self, body: requests.ClaimRequest, handle: Handle) -> Json:
        video = self._reader.video(body.video)
        answer = self._engine.verify(video, body.claim, **self._options(body, handle)).answer
        return {"text": answer.text} | self._scores(answer, body)

    def chance_of_yes(self, body: requests.QuestionRequest, handle: Handle) -> Json:
        video, options = self._reader.video(body.video), self._options(body, handle)
        return {"chance": self._engine.chance_of_yes(video, body.question, **options)}

    def find(self, body: requests.ClaimRequest, handle: Handle) -> Json:
        video = self._reader.video(body.video)
        moments = self._engine.find(video, body.claim, **self._options(body, handle))
        return {"text": _summary.of_moments(moments), "smartsight": moments.metadata()}

    def summarize(self, body: requests.AboutVideo, handle: Handle) -> Json:
        video = self._reader.video(body.video)
        summary = self._engine.summarize(video, **self._options(body, handle))
        return {"text": summary.text, "smartsight": summary.metadata()}

    def search(self, library: Library, body: requests.SearchRequest, _: Handle) -> Json:
        return {"hits": [hit.metadata() for hit in library.search(body.query, body.count)]}

    def ask_library(self, library: Library, body: requests.LibraryRequest, handle: Handle) -> Json:
        options = self._options(body, handle)
        options |= body.model_dump(include=set(SourceOptions.model_fields), exclude_none=True)
        action = options.get("on_low_confidence", self._engine.options.on_low_confidence)
        action = LIBRARY_ON_LOW_CONFIDENCE if action == "raise" else action
        # The operator chose these videos by indexing them, wherever they lie.
        options |= {"on_low_confidence": action, "media_root": None}
        cited = library.ask(body.question, self._engine, **options)
        answer = policy.as_it_may_leave(cited.answer, action)
        return {"text": answer.text} | self._scores(answer, body) | {"smartsight": cited.metadata()}

    def _stream(self, messages: list[Message], options: Json, handle: Handle) -> Answer:
        """A refusal has a field of its own, so it is not sent as text."""
        with closing(self._engine.stream(messages, **options)) as items:
            for item in items:
                if isinstance(item, Answer):
                    return item
                if item != gate.REFUSAL:
                    handle.emit(item)
        raise AssertionError("A stream ends with its answer.")

    def _options(self, body: requests.Asking, handle: Handle) -> Json:
        return policy.options_of(body, self._engine.options) | handle.options()

    def _scores(self, answer: Answer, body: requests.Asking) -> Json:
        self._on_answer(answer)
        details = {"answer": answer_as_json(answer)} if body.details else {}
        return {"smartsight": answer.metadata()} | details
