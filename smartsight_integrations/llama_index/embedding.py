"""SigLIP over a segment's frames, as an embedding model."""

import asyncio
from typing import Any

from llama_index.core.embeddings import BaseEmbedding
from pydantic import ConfigDict

from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.models.image_text import ImageTextEncoder
from smartsight.options import DEFAULT_ENCODER
from smartsight.timeline import vectors
from smartsight_integrations.llama_index.nodes import segment_in


class VideoEmbedding(BaseEmbedding):
    """Embeds a `VideoReader` node by its frames, and any other node by its text.

    Example:
        >>> VectorStoreIndex.from_documents(documents, embed_model=VideoEmbedding())
    """

    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    model_name: str = DEFAULT_ENCODER
    embed_batch_size: int = 2048  # large, because a segment is blended with its neighbours
    device: str | None = None
    local_files_only: bool = False
    _models: AuxiliaryModels | None = None

    @classmethod
    def class_name(cls) -> str:
        return "VideoEmbedding"

    def _get_query_embedding(self, query: str) -> Any:
        return vectors.embed_query(self._encoder(), query).tolist()

    async def _aget_query_embedding(self, query: str) -> Any:
        return await asyncio.to_thread(self._get_query_embedding, query)

    def _get_text_embedding(self, text: str) -> Any:
        return self._get_text_embeddings([text])[0]

    async def _aget_text_embedding(self, text: str) -> Any:
        return await asyncio.to_thread(self._get_text_embedding, text)

    def _get_text_embeddings(self, texts: list[str]) -> list[Any]:
        encoder = self._encoder()
        segments = [segment_in(text) for text in texts]
        seen = iter(vectors.embed_ranges(encoder, list(filter(None, segments))))
        return [
            (next(seen) if segment else vectors.embed_texts(encoder, [text])[0]).tolist()
            for segment, text in zip(segments, texts, strict=True)
        ]

    async def _aget_text_embeddings(self, texts: list[str]) -> list[Any]:
        return await asyncio.to_thread(self._get_text_embeddings, texts)

    def _encoder(self) -> ImageTextEncoder:
        models = AuxiliaryModels(self.device, self.local_files_only)
        encoder = models.encoder(self.model_name).result()
        self._models = models  # this reference keeps the encoder loaded
        return encoder
