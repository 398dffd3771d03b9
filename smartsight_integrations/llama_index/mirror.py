"""Any LlamaIndex vector store as a library's search index."""

from collections.abc import Sequence
from functools import partial

from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQuery

from smartsight import StoreError
from smartsight.library.store import Stored
from smartsight.timeline.vectors import Vectors
from smartsight_integrations.llama_index.nodes import fields_of


class VectorStoreMirror:
    def __init__(self, vector_store: BasePydanticVectorStore) -> None:
        self._store = vector_store

    def put(self, key: str, segments: Sequence[Stored]) -> None:
        source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=key)}
        node = partial(TextNode, relationships=source)
        ids = self._store.add(
            [node(id_=s.id, embedding=s.vector.tolist(), **fields_of(s.segment)) for s in segments]
        )
        if set(ids) != {stored.id for stored in segments}:
            raise StoreError(
                f"{type(self._store).__name__} gives nodes ids of its own, so a library cannot "
                "tell what it finds. Use it in a VectorStoreIndex with VideoEmbedding."
            )

    def drop(self, key: str) -> None:
        self._store.delete(key)

    def nearest(self, vector: Vectors, count: int, key: str | None = None) -> list[str]:
        query = VectorStoreQuery(vector.tolist(), count, doc_ids=[key] if key else None)
        result = self._store.query(query)
        return [node.node_id for node in result.nodes] if result.nodes else list(result.ids or ())
