"""Faster stand-ins for a model's layers. A layer that is not recognised stays as it is."""

import warnings
from collections.abc import Callable
from typing import Any

from torch import nn

from smartsight.decoding.cores import map_on_cores
from smartsight.decoding.kernels import language, linear, vision
from smartsight.errors import InputError


def install(network: Any, quantize: str | None) -> None:
    packs = linear.can_pack(network.device, network.dtype)
    if quantize and not packs:
        raise InputError(f"Bad option quantize={quantize!r}: it needs float32 on an x86 CPU.")
    decoder = network.get_decoder()
    language.fuse_decoder(decoder)
    install_vision(network)
    if not packs:
        return
    language_modules = {*decoder.modules(), network.get_output_embeddings()}

    def in_language(module: nn.Module) -> bool:
        return module in language_modules and linear.is_plain(module)

    if not quantize:
        # The vision encoder's large batches gain nothing from half precision.
        _replace(network, in_language, linear.pack_half)
        return
    install_evened_int8(network, in_language)
    _replace(network, linear.is_plain, linear.pack_int8)


def install_evened_int8(
    network: nn.Module, wanted: Callable[[nn.Module], bool] = linear.is_plain
) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor")  # deprecated, not replaced
        _replace(network, wanted, linear.pack_evened_int8)


def install_vision(network: Any) -> None:
    vision.straighten_patches(network)
    _replace(network, _named("Qwen2_5_VLVisionAttention"), vision.BatchedWindows)
    if linear.can_pack(network.device, network.dtype):
        _replace(network, _named("GELUTanh"), vision.InPlaceGelu)


def _named(class_name: str) -> Callable[[nn.Module], bool]:
    return lambda module: type(module).__name__ == class_name


def _replace(
    network: nn.Module, wanted: Callable[[nn.Module], bool], make: Callable[[Any], nn.Module]
) -> None:
    names: list[str] = []
    for name, module in network.named_modules():
        if wanted(module) and not (names and name.startswith(f"{names[-1]}.")):
            names.append(name)

    replacements = map_on_cores(lambda name: make(network.get_submodule(name)), names)
    for name, replacement in zip(names, replacements, strict=True):
        network.set_submodule(name, replacement)
