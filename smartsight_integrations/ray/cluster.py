"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray

from smartsight import InputError

_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",  # the workers' bars would garble the caller's
    # Ray has no authentication by default. Whatever its name, this keeps it on loopback.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[None]:
    """A connection that the caller has made is used, and left open."""
    address = address or os.environ.get("RAY_ADDRESS", "local")
    if address.lower().startswith("ray://"):
        raise InputError(
            "Ray Data does not run over a ray:// address. Run this on a node of the cluster with "
            "--ray-address auto or HOST:6379, or send it there with `ray job submit`."
        )
    if ray.is_initialized():
        yield
        return
    logger = logging.getLogger("ray.data")
    with ExitStack() as stack:
        try:
            if address == "local":
                # Keep these set for the whole run: Ray Data reads the usage setting as it goes.
                stack.enter_context(patch.dict(os.environ, _LOCAL))
                _start_local(workers)
            else:
                ray.init(address, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise InputError(f"Cannot reach a Ray cluster at {address!r}: {error}") from error
        stack.callback(ray.shutdown)
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield


def _start_local(workers: int | None) -> None:
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # read at import
        # Even with the dashboard and usage reporting off, this process would ask the clouds'
        # metadata addresses where it is running. Ray Data does not need it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        cores = os.cpu_count() or 1
        ray.init(
            "local",
            num_cpus=workers if workers and workers > cores else None,
            include_dashboard=False,
            object_store_memory=2**28,  # jobs are paths, and results are small
            logging_level=logging.ERROR,
        )
