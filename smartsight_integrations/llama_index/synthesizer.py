"""Answers from retrieved ranges of video, with their scores and citations on the response."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing
from functools import partial
from threading import Event
from typing import Any, Unpack

from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.callbacks import CallbackManager, CBEventType, EventPayload
from llama_index.core.instrumentation.events.synthesis import (
    SynthesizeEndEvent,
    SynthesizeStartEvent,
)
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryBundle, QueryType
from llama_index_instrumentation import get_dispatcher

from smartsight import InputError, SmartSight
from smartsight.base.files import FilePath
from smartsight.base.workers import Workers
from smartsight.keywords import EngineKeywords, SourceKeywords
from smartsight.library.citing import Cited, LibraryQuestion
from smartsight.library.ranges import Hit, Range
from smartsight.library.search import relevance_of
from smartsight.models.auxiliary import IndexModels
from smartsight.options import LIBRARY_ON_LOW_CONFIDENCE, IndexOptions, SourceOptions
from smartsight_integrations.llama_index.llm import SmartSightLLM, llm_with
from smartsight_integrations.llama_index.nodes import known_relevance, to_segment
from smartsight_integrations.llama_index.through_llm import ThroughLLM

_dispatcher = get_dispatcher(__name__)
_SHARED_WITH_THE_LLM = {"device", "local_files_only", "text_model"}
Nodes = Sequence[NodeWithScore]


class SynthesizerKeywords(SourceKeywords, EngineKeywords, total=False):
    model: FilePath
    engine: SmartSight | None
    streaming: bool
    callback_manager: CallbackManager | None


class VideoSynthesizer(BaseSynthesizer):
    """Answers from the ranges of video that a retriever found.

    Args:
        llm: The model that answers.
        encoder: Judges the relevance of nodes from a retriever that is not the library's.
        **options: `streaming`, `min_relevance`, `max_ranges`, and the fields of `SmartSightLLM`.
            A rejected answer becomes a refusal unless `on_low_confidence` says otherwise.

    Example:
        >>> RetrieverQueryEngine(index.as_retriever(), VideoSynthesizer(min_confidence=0.7))
    """

    _llm: SmartSightLLM

    def __init__(
        self,
        llm: SmartSightLLM | None = None,
        *,
        encoder: str | None = None,
        **options: Unpack[SynthesizerKeywords],
    ) -> None:
        streaming = options.pop("streaming", False)
        callback_manager = options.pop("callback_manager", None)
        given = dict(options)
        self.sources = SourceOptions.take(given)
        llm = llm_with(llm, given)
        self.sources.system_prompt = self.sources.system_prompt or llm.system_prompt
        if "on_low_confidence" not in llm.chosen_options():
            llm = llm_with(llm, {"on_low_confidence": LIBRARY_ON_LOW_CONFIDENCE})
        self._models = IndexModels(
            IndexOptions(encoder=encoder, **{n: getattr(llm, n) for n in _SHARED_WITH_THE_LLM})
        )
        self._workers = Workers()
        super().__init__(llm=llm, callback_manager=callback_manager, streaming=streaming)
        if not llm.callback_manager.handlers:  # LlamaIndex's synthesizers do the same
            llm.callback_manager = self.callback_manager

    @_dispatcher.span
    def synthesize(
        self,
        query: QueryType,
        nodes: list[NodeWithScore],
        additional_source_nodes: Nodes | None = None,
        **options: Any,
    ) -> RESPONSE_TYPE:
        with _Synthesis(self.callback_manager, query, nodes, additional_source_nodes) as synthesis:
            if not self._streaming:
                return synthesis.whole(self._question(synthesis, options).answer())
            items = self._question(synthesis, options).stream()
            # Take the first item now, so that the sources are known before any text is read.
            first = synthesis.take(next(items))

            def texts() -> Generator[str]:
                with closing(items):
                    if first:
                        yield first
                    yield from filter(None, map(synthesis.take, items))

            return synthesis.respond(StreamingResponse, texts())

    @_dispatcher.span
    async def asynthesize(
        self,
        query: QueryType,
        nodes: list[NodeWithScore],
        additional_source_nodes: Nodes | None = None,
        **options: Any,
    ) -> RESPONSE_TYPE:
        with _Synthesis(self.callback_manager, query, nodes, additional_source_nodes) as synthesis:

            def start(cancel: Event) -> Generator[object]:
                question = self._question(synthesis, {**options, "cancel": cancel})
                yield from question.stream() if self._streaming else [question.answer()]

            items = self._workers.iterate(start)
            if not self._streaming:
                return synthesis.whole(*[item async for item in items])
            first = synthesis.take(await anext(items))

            async def texts() -> AsyncGenerator[str]:
                async with aclosing(items):
                    if first:
                        yield first
                    async for item in items:
                        if text := synthesis.take(item):
                            yield text

            return synthesis.respond(AsyncStreamingResponse, texts())

    def get_response(self, query_str: str, text_chunks: Sequence[str], **options: Any) -> Any:
        raise InputError("Text chunks have no video. Call synthesize with the nodes.")

    async def aget_response(
        self, query_str: str, text_chunks: Sequence[str], **options: Any
    ) -> Any:
        return self.get_response(query_str, text_chunks)

    def _question(self, synthesis: _Synthesis, options: dict[str, Any]) -> LibraryQuestion:
        question = synthesis.query.query_str
        hits = []
        for scored in synthesis.nodes:
            if (segment := to_segment(scored.node)) is None:
                continue  # real folders hold other documents too
            # The node's score is not used, because its meaning differs between retrievers.
            if (relevance := known_relevance(scored.node, question)) is None:
                segment.video().fetched(self._llm)
                relevance = relevance_of(question, segment, self._models)
            hits.append(Hit(scored.node_id, segment, relevance))
        options = self._llm.call_options(options)
        engine = partial(ThroughLLM, self._llm)
        return LibraryQuestion(question, hits, self.sources, engine, options, self._models.intent)

    def _get_prompts(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        """There are no prompts to update: the question goes to the model as it was asked."""


class _Synthesis:
    """One response as it fills in, with the events that LlamaIndex's own synthesizers send."""

    def __init__(
        self, callbacks: CallbackManager, query: QueryType, nodes: Nodes, additional: Nodes | None
    ) -> None:
        self.query = QueryBundle(query) if isinstance(query, str) else query
        self.nodes = nodes
        self._additional = list(additional or ())
        self._callbacks = callbacks
        self.source_nodes = list(self._additional)
        self.metadata: dict[str, Any] = {}
        self.response: RESPONSE_TYPE = Response(None)

    def __enter__(self) -> _Synthesis:
        _dispatcher.event(SynthesizeStartEvent(query=self.query))
        payload: dict[str, Any] = {EventPayload.QUERY_STR: self.query.query_str}
        self._event_id = self._callbacks.on_event_start(CBEventType.SYNTHESIZE, payload)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        payload: dict[str, Any] = {EventPayload.RESPONSE: self.response}
        if error:
            payload = {EventPayload.EXCEPTION: error}
        self._callbacks.on_event_end(CBEventType.SYNTHESIZE, payload, self._event_id)
        if not error:
            _dispatcher.event(SynthesizeEndEvent(query=self.query, response=self.response))

    def whole(self, cited: Any) -> RESPONSE_TYPE:
        for source in cited.sources:
            self.take(source)
        self.take(cited)
        return self.respond(Response, cited.answer.text)

    def respond(self, kind: type[RESPONSE_TYPE], content: Any) -> RESPONSE_TYPE:
        self.response = kind(content, self.source_nodes, self.metadata)
        return self.response

    def take(self, item: object) -> str:
        """Record an item of `LibraryQuestion.stream`, and return its text if it has any."""
        if isinstance(item, Range):
            by_id = {scored.node_id: scored for scored in self.nodes}
            cited = len(self.source_nodes) - len(self._additional)
            self.source_nodes[cited:cited] = [by_id[hit.id] for hit in item.hits]
        elif isinstance(item, Cited):
            self.metadata["smartsight"] = item.metadata()
        return item if isinstance(item, str) else ""
