"""NVIDIA GPUs: large batches, fused attention, and decode steps captured as graphs."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right

from smartsight.errors import InputError, ModelError
from smartsight.runtime.backends.kernels import language, linear, vision
from smartsight.runtime.backends.portable import Backend, Rounding, Step

# One capture runs at a time: it waits for the whole device, and all models share its stream.
_capturing = threading.Lock()


class CudaBackend(Backend):
    encoder_steps = 16
    prefill_tokens = 8192
    most_calls = 16

    def __init__(self, device: torch.device, dtype: torch.dtype, is_stock: bool) -> None:
        super().__init__(device, dtype, is_stock)
        # A graph would not replay what hooks and other libraries' layers do on the host.
        self.captures_steps = is_stock
        self._process = os.getpid()

    @staticmethod
    def resolve(device: torch.device) -> torch.device:
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise InputError(f"Bad option device='{device}': PyTorch finds {count} CUDA devices.")
        if not CudaBackend.has_kernels(device):
            raise InputError(
                f"Bad option device='{device}': this build of PyTorch has no kernels for the "
                f"{torch.cuda.get_device_name(device)}. Install one for an older CUDA."
            )
        return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device

    @staticmethod
    def has_kernels(device: torch.device) -> bool:
        """False for a card that is older than any that this PyTorch was built for."""
        major, minor = torch.cuda.get_device_capability(device)
        names = (name.partition("_")[2].rstrip("af") for name in torch.cuda.get_arch_list())
        return 10 * major + minor >= min((int(name) for name in names if name), default=0)

    @staticmethod
    def best_dtype(device: torch.device) -> torch.dtype:
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16

    @staticmethod
    def free_bytes(device: torch.device) -> int:
        """With what PyTorch keeps for reuse."""
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused

    @contextmanager
    def active(self) -> Iterator[None]:
        if self._process != os.getpid():
            raise ModelError("CUDA cannot be used after a fork. Start the process with 'spawn'.")
        with torch.inference_mode(), torch.cuda.device(self.device):
            yield

    def optimize(self, network: Any, rounding: Rounding, is_borrowed: bool) -> None:
        language.fuse_decoder(network.get_decoder(), language.fused_norm)
        vision.streamline(network)
        if is_borrowed:
            return
        # One layer at a time, so that a nearly full GPU has room for the copy.
        for layer in network.get_decoder().layers:
            for name, part in list(layer.named_children()):
                if isinstance(part, linear.Joined):
                    layer.set_submodule(name, linear.as_one_layer(part))

    def optimize_encoder(self, network: nn.Module, rounding: Rounding) -> None:
        vision.streamline(network)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        output, log_sum_exp, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
            query, keys, values, bias.expand(*query.shape[:3], -1), True, scale=scale
        )
        return output, log_sum_exp[..., : query.shape[2]]  # the kernel pads it to a multiple of 32

    def attend_causally(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        mask = causal_lower_right(query.shape[2], keys.shape[2])
        return self.attend_with_mask(query, keys, values, mask, scale)

    def capture(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with _capturing:
            stream = _capture_stream(torch.cuda.current_device())
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                step()  # cuBLAS sets itself up on first use, which must not be captured
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    outputs = step()
            torch.cuda.current_stream().wait_stream(stream)

        def replay() -> tuple[Tensor, Tensor]:
            graph.replay()
            return outputs

        return replay

    def release_memory(self) -> None:
        torch.cuda.empty_cache()


@cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
