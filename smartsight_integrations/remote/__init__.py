"""The engine's calls, answered by `smartsight serve`. Nothing here imports PyTorch."""

from smartsight_integrations.remote.engine import RemoteEngine

__all__ = ["RemoteEngine"]
