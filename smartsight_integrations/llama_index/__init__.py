"""SmartSight for LlamaIndex: an LLM, and a video library made of standard parts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smartsight_integrations._extras import needs_extra

with needs_extra("llama-index", "llama_index"):
    from smartsight_integrations.llama_index.conditions import require
    from smartsight_integrations.llama_index.llm import SmartSightLLM
    from smartsight_integrations.llama_index.tools import video_tools

if TYPE_CHECKING:
    from smartsight_integrations.llama_index.embedding import VideoEmbedding
    from smartsight_integrations.llama_index.evaluator import ConfidenceEvaluator
    from smartsight_integrations.llama_index.library import VideoLibrary, VideoRetriever
    from smartsight_integrations.llama_index.reader import VideoReader
    from smartsight_integrations.llama_index.synthesizer import VideoSynthesizer

# These import PyTorch, which the client of a server does without.
_LAZY = {
    "ConfidenceEvaluator": "evaluator",
    "VideoEmbedding": "embedding",
    "VideoLibrary": "library",
    "VideoReader": "reader",
    "VideoRetriever": "library",
    "VideoSynthesizer": "synthesizer",
}

__all__ = [
    "ConfidenceEvaluator",
    "SmartSightLLM",
    "VideoEmbedding",
    "VideoLibrary",
    "VideoReader",
    "VideoRetriever",
    "VideoSynthesizer",
    "require",
    "video_tools",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
