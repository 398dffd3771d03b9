"""Any LlamaIndex vector store as a library's search index."""

from collections.abc import Sequence
from contextlib import suppress

from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQuery

from smartsight.library.store import Stored
from smartsight.retrieval.vectors import Vectors
from smartsight_integrations.llama_index.nodes import fields_of


class VectorStoreMirror:
    def __init__(self, vector_store: BasePydanticVectorStore) -> None:
        self._store = vector_store

    def put(self, key: str, segments: Sequence[Stored]) -> None:
        # Not every store replaces a node that is added twice. One without a collection yet raises,
        # each with an error of its own, and `add` reports any that matters.
        with suppress(Exception):
            self.drop(key)
        source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=key)}
        self._store.add(
            [
                TextNode(
                    id_=own.id,
                    embedding=own.vector.tolist(),
                    relationships=source,
                    **fields_of(own.segment),
                )
                for own in segments
            ]
        )

    def drop(self, key: str) -> None:
        self._store.delete(key)

    def nearest(self, vector: Vectors, count: int, key: str | None = None) -> list[str]:
        query = VectorStoreQuery(vector.tolist(), count, doc_ids=[key] if key else None)
        result = self._store.query(query)
        return [node.node_id for node in result.nodes] if result.nodes else list(result.ids or ())
