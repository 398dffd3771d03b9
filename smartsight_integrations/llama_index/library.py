"""A folder of videos as a retriever, a query engine, a chat engine or a tool."""

import asyncio
from collections.abc import Callable
from typing import Any, Unpack

from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.chat_engine import CondenseQuestionChatEngine
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from llama_index.core.tools import FunctionTool
from llama_index.core.vector_stores.types import BasePydanticVectorStore, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from smartsight.base.files import FilePath
from smartsight.keywords import IndexKeywords
from smartsight.library.library import Library
from smartsight.library.search import Where
from smartsight.timeline.segments import Segment
from smartsight_integrations._summary import with_verdict
from smartsight_integrations.llama_index.llm import SmartSightLLM
from smartsight_integrations.llama_index.mirror import VectorStoreMirror
from smartsight_integrations.llama_index.nodes import metadata_of, to_node
from smartsight_integrations.llama_index.synthesizer import SynthesizerKeywords, VideoSynthesizer

_CHAT_ARGUMENTS = "memory", "memory_cls", "chat_history", "condense_question_prompt", "verbose"


class VideoRetriever(BaseRetriever):
    """Searches a library's frames and text. A node's score is its relevance, from 0 to 1."""

    def __init__(
        self,
        library: Library,
        similarity_top_k: int = 5,
        filters: MetadataFilters | None = None,
        spread: bool = True,
        where: Where | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._library = library
        self._filters = filters
        self._spread = spread
        self._where = where
        self.similarity_top_k = similarity_top_k

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        look_up: Callable[[Any], Any] = metadata_of  # gets a segment in place of a node id
        passes_filters: Callable[[Any], bool] = build_metadata_filter_fn(look_up, self._filters)

        def where(segment: Segment) -> bool:
            return passes_filters(segment) and (self._where is None or self._where(segment))

        query = query_bundle.query_str
        hits = self._library.search(query, self.similarity_top_k, where, self._spread)
        return [to_node(hit, query) for hit in hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


class VideoLibrary(Library):
    """A `Library` that also gives LlamaIndex retrievers, query engines, chat engines and tools.

    Args:
        folder: The store's folder. It is created if it is missing.
        vector_store: Finds the nearest segments in place of the library's index.
        llm: The model that answers. The default one loads on first use.
        **options: How videos are split and embedded. See `docs/library.md`.

    Example:
        >>> library = VideoLibrary("store")
        >>> library.add("videos")
        >>> print(library.as_query_engine().query("What color is the car?"))
    """

    def __init__(
        self,
        folder: FilePath,
        *,
        vector_store: BasePydanticVectorStore | None = None,
        llm: SmartSightLLM | None = None,
        **options: Unpack[IndexKeywords],
    ) -> None:
        mirror = None if vector_store is None else VectorStoreMirror(vector_store)
        super().__init__(folder, mirror=mirror, **options)
        # All the library's engines share this LLM, so that the model loads once.
        given = self.options.model_dump(include={"device", "local_files_only"}, exclude_unset=True)
        self.llm = llm or SmartSightLLM(**given)

    def close(self) -> None:
        super().close()
        self.llm.close()

    def as_retriever(self, similarity_top_k: int = 5, **kwargs: Any) -> VideoRetriever:
        return VideoRetriever(self, similarity_top_k, **kwargs)

    def as_query_engine(
        self,
        llm: SmartSightLLM | None = None,
        *,
        where: Where | None = None,
        filters: MetadataFilters | None = None,
        node_postprocessors: list[BaseNodePostprocessor] | None = None,
        **options: Unpack[SynthesizerKeywords],
    ) -> RetrieverQueryEngine:
        synthesizer = VideoSynthesizer(llm or self.llm, encoder=self.options.encoder, **options)
        # The hits are not spread, because the synthesizer joins neighbours into one range.
        retriever = self.as_retriever(
            synthesizer.sources.similarity_top_k,
            filters=filters,
            where=where,
            spread=False,
            callback_manager=synthesizer.callback_manager,
        )
        return RetrieverQueryEngine(retriever, synthesizer, node_postprocessors)

    def as_chat_engine(
        self, *, condense_llm: LLM | None = None, **options: Any
    ) -> CondenseQuestionChatEngine:
        """`condense_llm` rewrites a follow-up as a question that stands alone."""
        for_chat = {name: options.pop(name) for name in _CHAT_ARGUMENTS if name in options}
        options.setdefault("streaming", True)  # for `stream_chat`; `chat` switches it off
        engine = self.as_query_engine(**options)
        plain = {"temperature": 0, "system_prompt": None}
        llm = condense_llm or engine._response_synthesizer._llm.model_copy(update=plain)
        return CondenseQuestionChatEngine.from_defaults(engine, llm=llm, **for_chat)

    def as_tool(
        self,
        name: str = "ask_videos",
        description: str = "Answer a question from a library of videos, with the source.",
        **options: Any,
    ) -> FunctionTool:
        """An agent reads only a tool's text, so the source and the verdict are in it."""
        engine = self.as_query_engine(**options)

        def ask(question: str) -> str:
            return _for_agent(engine.query(question))

        async def aask(question: str) -> str:
            return _for_agent(await engine.aquery(question))

        return FunctionTool.from_defaults(ask, name, description, async_fn=aask)


def _for_agent(response: RESPONSE_TYPE) -> str:
    text = str(response)
    scores = (response.metadata or {})["smartsight"]
    sources = "".join(f"\nSource: {Segment(**cited).label}" for cited in scores["citations"])
    return with_verdict(text, scores) + sources
