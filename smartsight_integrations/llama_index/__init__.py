"""SmartSight for LlamaIndex: an LLM, and a video library made of standard parts."""

from smartsight_integrations._extras import needs_extra

with needs_extra("llama-index", "llama_index"):
    from smartsight_integrations.llama_index.embedding import VideoEmbedding
    from smartsight_integrations.llama_index.evaluator import ConfidenceEvaluator
    from smartsight_integrations.llama_index.library import VideoLibrary, VideoRetriever
    from smartsight_integrations.llama_index.llm import SmartSightLLM
    from smartsight_integrations.llama_index.reader import VideoReader
    from smartsight_integrations.llama_index.synthesizer import VideoSynthesizer
    from smartsight_integrations.llama_index.tools import video_tools

__all__ = [
    "ConfidenceEvaluator",
    "SmartSightLLM",
    "VideoEmbedding",
    "VideoLibrary",
    "VideoReader",
    "VideoRetriever",
    "VideoSynthesizer",
    "video_tools",
]
