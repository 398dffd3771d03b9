"""SmartSight as a LangChain chat model, tools and agent middleware."""

from smartsight_integrations._extras import needs_extra

with needs_extra("langchain", "langchain_core", "langchain", "langgraph"):
    from smartsight_integrations.langchain.chat_model import ChatSmartSight
    from smartsight_integrations.langchain.middleware import ConfidenceMiddleware
    from smartsight_integrations.langchain.tools import (
        FindMomentsTool,
        SummarizeVideoTool,
        VerifyClaimTool,
        VideoQATool,
    )

__all__ = [
    "ChatSmartSight",
    "ConfidenceMiddleware",
    "FindMomentsTool",
    "SummarizeVideoTool",
    "VerifyClaimTool",
    "VideoQATool",
]
