"""The flags that move a long job to Ray."""

import argparse

from smartsight import InputError
from smartsight.base.runner import Runner, run_here


def add_ray_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Ray")
    group.add_argument("--ray", action="store_true", help="run as Ray Data actors")
    group.add_argument(
        "--ray-address", metavar="ADDRESS", help="a cluster; by default RAY_ADDRESS, or a local Ray"
    )
    group.add_argument("--workers", type=int, metavar="N", help="by default one per GPU")


def runner_for(arguments: argparse.Namespace) -> Runner:
    if not (arguments.ray or arguments.ray_address):
        if arguments.workers is not None:
            raise InputError("--workers goes with --ray.")
        return run_here
    from smartsight_integrations.ray import RayRunner

    device = getattr(arguments, "device", "")
    if ":" in device:
        raise InputError(f"Ray gives each worker its GPU, so leave out --device {device}.")
    return RayRunner(arguments.ray_address, arguments.workers, use_gpus=device != "cpu")
