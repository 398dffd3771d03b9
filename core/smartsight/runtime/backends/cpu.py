"""CPUs: fused layers, weights packed on x86, and one frame to a core."""

import copy
import ctypes
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from smartsight.runtime.backends.cores import map_on_cores
from smartsight.runtime.backends.kernels import language, linear, named, replace_layers, vision
from smartsight.runtime.backends.portable import Backend, In, Out


class CpuBackend(Backend):
    encoder_steps = 1  # one frame's activations stay in the cache; four frames' run a tenth slower

    def __init__(self, device: torch.device, dtype: torch.dtype, is_stock: bool) -> None:
        super().__init__(device, dtype, is_stock)
        _use_one_thread_after_a_fork()

    def optimize(self, network: Any, quantize: str | None) -> None:
        packs = linear.can_pack(self.dtype)
        if not packs:
            super().optimize(network, quantize)
        decoder = network.get_decoder()
        norm = language.unfused_norm if self.dtype == torch.float32 else language.fused_norm
        language.fuse_decoder(decoder, norm)
        self.optimize_vision(network)
        language_modules = {*decoder.modules(), network.get_output_embeddings()}

        def in_language(module: nn.Module) -> bool:
            return module in language_modules and linear.is_plain(module)

        if quantize:
            _pack_evened_int8(network, in_language)
            replace_layers(network, linear.is_plain, linear.pack_int8)
        elif packs:  # the vision encoder's large batches gain nothing from half precision
            replace_layers(network, in_language, linear.pack_half)

    def optimize_vision(self, network: nn.Module) -> None:
        vision.streamline(network)
        if linear.can_pack(self.dtype):
            replace_layers(network, named("GELUTanh"), vision.InPlaceGelu)

    def quantized(self, layers: nn.Module) -> nn.Module:
        if not linear.can_pack(self.dtype):
            return layers
        packed = copy.deepcopy(layers, {id(weight): weight for weight in layers.parameters()})
        _pack_evened_int8(packed, linear.is_plain)
        return packed

    def map(self, work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
        # A hook that loads a layer's weights for each call is not safe across threads.
        return map_on_cores(work, items) if self.is_stock else map(work, items)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        # The public function runs this kernel too, but does not return the log-sum-exp.
        output, log_sum_exp = torch._scaled_dot_product_flash_attention_for_cpu(
            query, keys, values, attn_mask=bias, scale=scale
        )
        return output, log_sum_exp

    def attend_causally(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        mask = causal_lower_right(query.shape[2], keys.shape[2])
        return scaled_dot_product_attention(query, keys, values, mask, scale=scale, enable_gqa=True)

    def release_memory(self) -> None:
        # glibc keeps freed blocks of up to 32 MB for itself, and most weights are smaller.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)


@cache
def _use_one_thread_after_a_fork() -> None:
    """OpenMP would wait for ever for threads that exist only in the parent."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _pack_evened_int8(network: nn.Module, wanted: Callable[[nn.Module], bool]) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor")  # deprecated, not replaced
        replace_layers(network, wanted, linear.pack_evened_int8)
