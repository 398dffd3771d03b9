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
from smartsight.timeline.segments import Segment
from smartsight_integrations._summary import with_verdict
from smartsight_integrations.llama_index.llm import SmartSightLLM
from smartsight_integrations.llama_index.mirror import VectorStoreMirror
from smartsight_integrations.llama_index.nodes import metadata_of, to_node
from smartsight_integrations.llama_index.synthesizer import VideoSynthesizer

_CHAT_ARGUMENTS = "memory", "memory_cls", "chat_history", "condense_question_prompt", "verbose"


class VideoRetriever(BaseRetriever):
    """Searches a library's frames and text. A node's score is its relevance, from 0 to 1."""

    def __init__(
        self,
        library: Library,
        similarity_top_k: int = 5,
        filters: MetadataFilters | None = None,
        spread: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._library, self._filters, self._spread = library, filters, spread
        self.similarity_top_k = similarity_top_k

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        look_up: Callable[[Any], Any] = metadata_of  # LlamaIndex passes on what it takes for an id
        where: Callable[[Any], bool] = build_metadata_filter_fn(look_up, self._filters)
        hits = self._library.search(
            query_bundle.query_str, self.similarity_top_k, where, self._spread
        )
        return [to_node(hit, query_bundle.query_str) for hit in hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


class VideoLibrary(Library):
    """Opens the store in `folder`, or creates it. `options` are the fields of `IndexOptions`."""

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
        # One for all its engines, so that the model stays loaded between them.
        self.llm = llm or SmartSightLLM(
            **self.options.model_dump(include={"device", "local_files_only"}, exclude_unset=True)
        )

    def close(self) -> None:
        super().close()
        self.llm.close()

    def as_retriever(self, similarity_top_k: int = 5, **kwargs: Any) -> VideoRetriever:
        return VideoRetriever(self, similarity_top_k, **kwargs)

    def as_query_engine(
        self,
        llm: SmartSightLLM | None = None,
        *,
        filters: MetadataFilters | None = None,
        node_postprocessors: list[BaseNodePostprocessor] | None = None,
        **options: Any,
    ) -> RetrieverQueryEngine:
        """`options` are those of `VideoSynthesizer`."""
        synthesizer = VideoSynthesizer(llm or self.llm, encoder=self.options.encoder, **options)
        # Not spread, because the synthesizer joins neighbouring segments into one range.
        retriever = self.as_retriever(
            synthesizer.sources.similarity_top_k,
            filters=filters,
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
        plain_llm = engine._response_synthesizer._llm.model_copy(
            update={"temperature": 0, "system_prompt": None}
        )
        return CondenseQuestionChatEngine.from_defaults(
            engine, llm=condense_llm or plain_llm, **for_chat
        )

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
