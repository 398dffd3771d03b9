"""SmartSight as a LangChain chat model."""

from smartsight_integrations._extras import needs_extra

with needs_extra("langchain", "langchain_core"):
    from smartsight_integrations.langchain.chat_model import ChatSmartSight

__all__ = ["ChatSmartSight"]
