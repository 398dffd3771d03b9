"""The back-end interface, written with public PyTorch operators so that it runs on any device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

# A step reads and writes fixed buffers, and running it twice changes nothing more.
Step = Callable[[], tuple[Tensor, Tensor]]


class Rounding(Enum):
    """The most that a back end may round a float32 model's matrix products, to gain speed."""

    NONE = auto()
    BFLOAT16 = auto()
    INT8_ENCODER = auto()  # and bfloat16 in the language model, which int8 harms far more
    INT8 = auto()


class Backend:
    """A back end for a device overrides what it can do faster, and gives the same results.

    `is_stock` is false for a model with adapters, hooks or quantised layers, which have to run
    as they are.
    """

    encoder_steps = 1  # time steps for each call of the vision encoder
    prefill_tokens = 768  # tokens for each call of the language model
    most_calls = 8  # at once, each with keys and values of its own
    captures_steps = False  # if so, buffers are padded to a few sizes and kept between calls
    # If it is set, a few rows step as a `TokenTree`, whose attention is computed in it.
    attention_dtype: torch.dtype | None = None

    def __init__(self, device: torch.device, dtype: torch.dtype, is_stock: bool) -> None:
        self.device = device
        self.dtype = dtype
        self.is_stock = is_stock

    @staticmethod
    def resolve(device: torch.device) -> torch.device:
        """The one name for this device, or `InputError` if there is no such device."""
        return torch.device(device.type)

    @staticmethod
    def best_dtype(device: torch.device) -> torch.dtype:
        """Most CPUs emulate bfloat16, eight times slower than they run float32."""
        return torch.float32

    @staticmethod
    def free_bytes(device: torch.device) -> int:
        return int(psutil.virtual_memory().available)

    @property
    def calls_at_once(self) -> int:
        """A hook may not be safe to interrupt."""
        return self.most_calls if self.is_stock else 1

    def works(self) -> bool:
        """Whether this PyTorch has the back end's attention for this device and precision."""
        heads = torch.zeros(1, 1, 32, 64, dtype=self.dtype, device=self.device)
        try:
            self.attend(heads, heads, heads, heads.new_zeros(1, 1, 1, 32), 1.0)
        except RuntimeError, AttributeError, TypeError:
            return False
        return True

    def active(self) -> AbstractContextManager[object]:
        """The context that the model runs in."""
        return torch.inference_mode()

    def runs_int8(self) -> bool:
        return False

    def optimize(self, network: Any, rounding: Rounding, is_borrowed: bool) -> None:
        """Replace layers of a stock video model with faster ones.

        A borrowed model's weights stay in memory, so copying them all would double it.
        """

    def optimize_encoder(self, network: nn.Module, rounding: Rounding) -> None:
        """The same for an image-text encoder."""

    def map[In, Out](self, work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
        """Run the model on independent inputs."""
        return map(work, items)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        """Attention [N, H, Q, D] over keys [N, H, K, D], and its float32 log-sum-exp [N, H, Q]."""
        scores = query.float() @ keys.float().mT * scale + bias
        return scores.softmax(-1).to(values.dtype) @ values, scores.logsumexp(-1)

    def attend_causally(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Attention of the last Q tokens, [1, H * G, Q, D], over all K of them, [1, H, K, D]."""
        queries, tokens = query.shape[2], keys.shape[2]
        mask = query.new_ones(queries, tokens, dtype=torch.bool).tril(tokens - queries)
        return self.attend_with_mask(query, keys, values, mask, scale)

    def attend_with_mask(
        self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
    ) -> Tensor:
        """The same shapes, where `mask` [Q, K] is true for the keys that a query may see."""
        # Not every fused kernel takes grouped heads.
        keys, values = _repeat_heads(query, keys), _repeat_heads(query, values)
        return scaled_dot_product_attention(query, keys, values, mask, scale=scale)

    def capture(self, step: Step) -> Step:
        """Record a decode step for replay. It is called only if `captures_steps` is set."""
        return step

    def release_memory(self) -> None:
        """Give memory that no tensor uses back to the system."""


def _repeat_heads(query: Tensor, heads: Tensor) -> Tensor:
    """Give each query head its own copy of its key-value head."""
    return heads.repeat_interleave(query.shape[1] // heads.shape[1], 1)
