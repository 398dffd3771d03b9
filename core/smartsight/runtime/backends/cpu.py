"""CPUs: fused layers, packed weights in the precision that suits, and one frame to a core."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from smartsight.runtime.backends import features
from smartsight.runtime.backends.cores import map_on_cores
from smartsight.runtime.backends.kernels import (
    encoder,
    language,
    linear,
    replace_layers,
    tiled,
    vision,
)
from smartsight.runtime.backends.kernels.int8 import Int8Linear
from smartsight.runtime.backends.portable import Backend, Rounding


class CpuBackend(Backend):
    encoder_steps = 1  # one frame's activations stay in the cache; four frames' run a tenth slower

    def __init__(self, device: torch.device, dtype: torch.dtype, is_stock: bool) -> None:
        super().__init__(device, dtype, is_stock)
        _use_one_thread_after_a_fork()

    def runs_int8(self) -> bool:
        return self.dtype == torch.float32 and features.is_x86() and linear.works(Int8Linear)

    def optimize(self, network: Any, rounding: Rounding, is_borrowed: bool) -> None:
        is_float32 = self.dtype == torch.float32
        self.attention_dtype = self._dtype_for(rounding) if is_float32 else None
        decoder = network.get_decoder()
        language.fuse_decoder(decoder, language.unfused_norm if is_float32 else language.fused_norm)
        self._pack_language_model(network, rounding, is_borrowed)
        if is_borrowed and rounding is not Rounding.INT8:
            self._fuse_encoder(network, rounding)
        else:
            self.optimize_encoder(network, rounding)

    def _pack_language_model(self, network: Any, rounding: Rounding, is_borrowed: bool) -> None:
        """Of a borrowed model, only copies that are smaller than the weights are made."""
        layers = {*network.get_decoder().modules(), network.get_output_embeddings()}

        def is_in_language(module: nn.Module) -> bool:
            return module in layers and linear.is_plain(module)

        rounding = Rounding.BFLOAT16 if rounding is Rounding.INT8_ENCODER else rounding
        product = self._product_for(rounding)
        if product is linear.Float32Linear and linear.works(linear.HalfLinear):
            replace_layers(network, is_in_language, _pack_half)
        if not is_borrowed or rounding is Rounding.INT8:
            _pack(network, is_in_language, product)

    def optimize_encoder(self, network: nn.Module, rounding: Rounding) -> None:
        self._fuse_encoder(network, rounding)
        if product := self._product_for(rounding):
            _pack(network, linear.is_plain, product)
            # The few weights that are left would keep the whole checkpoint's file mapped.
            for weight in network.parameters():
                weight.data = weight.data.clone()

    def _fuse_encoder(self, network: nn.Module, rounding: Rounding) -> None:
        vision.streamline(network)
        encoder.fuse_encoder(network, self._dtype_for(rounding))

    def _dtype_for(self, rounding: Rounding) -> torch.dtype:
        """That of attention, and of the values between an encoder's products."""
        may_round = self.dtype == torch.float32 and rounding is not Rounding.NONE
        return torch.bfloat16 if may_round and _runs_bfloat16() else self.dtype

    def _product_for(self, rounding: Rounding) -> linear.Pack | None:
        """The fastest kind of linear layer that is allowed and works, if not the stock one."""
        if rounding in (Rounding.INT8, Rounding.INT8_ENCODER) and self.runs_int8():
            return Int8Linear
        if self._dtype_for(rounding) == torch.bfloat16 and _runs_bfloat16():
            return linear.Bfloat16Linear
        if self.dtype == torch.float32 and features.is_x86() and linear.works(linear.Float32Linear):
            return linear.Float32Linear
        return None

    def map[In, Out](self, work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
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
        if self.attention_dtype and tiled.is_faster(self.attention_dtype):
            query, keys, values = (x.to(self.attention_dtype) for x in (query, keys, values))
            return tiled.attend_causally(query, keys, values, scale).to(self.dtype)
        mask = causal_lower_right(query.shape[2], keys.shape[2])
        return self.attend_with_mask(query, keys, values, mask, scale)

    def attend_with_mask(
        self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
    ) -> Tensor:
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


def _runs_bfloat16() -> bool:
    return features.has_bfloat16() and linear.works(linear.Bfloat16Linear)


def _pack(
    network: nn.Module, wanted: Callable[[nn.Module], bool], pack: linear.Pack | None
) -> None:
    if pack:
        replace_layers(network, wanted, lambda layer: pack(*linear.weight_and_bias(layer)))


def _pack_half(layer: nn.Module) -> nn.Module:
    """Halve the weights that a decode step reads, unless that would change them."""
    weight, bias = linear.weight_and_bias(layer)
    return linear.HalfLinear(weight, bias) if linear.fits_half(weight) else layer
