"""Batches, library indexing and evaluation on Ray Data."""

from smartsight_integrations._extras import needs_extra

with needs_extra("ray", "ray", "pandas", "pyarrow"):
    from smartsight_integrations.ray.runner import RayRunner

__all__ = ["RayRunner"]
