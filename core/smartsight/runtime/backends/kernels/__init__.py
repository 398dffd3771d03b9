"""Faster stand-ins for a model's layers. A layer that is not recognised stays as it is."""

from collections.abc import Callable
from typing import Any

from torch import nn

from smartsight.runtime.backends.cores import map_on_cores


def named(class_name: str) -> Callable[[nn.Module], bool]:
    return lambda module: type(module).__name__ == class_name


def replace_layers(
    network: nn.Module, wanted: Callable[[nn.Module], bool], make: Callable[[Any], nn.Module]
) -> None:
    names: list[str] = []
    for name, module in network.named_modules():
        if wanted(module) and not (names and name.startswith(f"{names[-1]}.")):
            names.append(name)
    # The cores wait for each other after each layer, so layers of one size go together.
    names.sort(key=lambda name: sum(w.numel() for w in network.get_submodule(name).parameters()))
    replacements = map_on_cores(lambda name: make(network.get_submodule(name)), names)
    for name, replacement in zip(names, replacements, strict=True):
        network.set_submodule(name, replacement)
