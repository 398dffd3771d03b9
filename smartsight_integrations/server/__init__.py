"""One model for many programs: an OpenAI-style server, and MCP."""

from smartsight_integrations._extras import needs_extra
from smartsight_integrations.wire.settings import ServerSettings

with needs_extra("server", "fastapi", "starlette", "uvicorn", "prometheus_client"):
    from smartsight_integrations.server.app import create_app

__all__ = ["ServerSettings", "create_app"]
