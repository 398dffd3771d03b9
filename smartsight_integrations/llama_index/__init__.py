"""SmartSight as a LlamaIndex LLM."""

from smartsight_integrations._extras import needs_extra

with needs_extra("llama-index", "llama_index"):
    from smartsight_integrations.llama_index.llm import SmartSightLLM

__all__ = ["SmartSightLLM"]
