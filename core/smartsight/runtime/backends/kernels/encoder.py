"""A SigLIP-style encoder layer's two halves on a CPU, in the precision that it runs fastest.

The norms and the residual stream around them stay as they are.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from smartsight.runtime.backends.kernels import named, replace_layers, tiled
from smartsight.runtime.backends.kernels.linear import Joined


class EncoderAttention(nn.Module):
    def __init__(self, attention: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.query_key_value = Joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output = attention.out_proj
        self.heads = attention.num_heads
        self.scale = attention.scale
        self.dtype = dtype

    def forward(
        self, hidden_states: Tensor, attention_mask: Tensor | None = None, **_: Any
    ) -> tuple[Tensor, None]:
        heads = self.query_key_value(hidden_states.to(self.dtype))
        query, key, value = heads.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if attention_mask is None and tiled.is_faster(self.dtype):
            mixed = tiled.attend(query, key, value, self.scale)
        else:
            mixed = scaled_dot_product_attention(
                query, key, value, attention_mask, scale=self.scale
            )
        return self.output(mixed.transpose(1, 2).flatten(2)).to(hidden_states.dtype), None


class EncoderMlp(nn.Module):
    def __init__(self, mlp: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.up = mlp.fc1
        self.activation = mlp.activation_fn
        self.down = mlp.fc2
        self.dtype = dtype

    def forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = self.down(self.activation(self.up(hidden.to(self.dtype))))
        return output.to(hidden.dtype)


class InPlaceGelu(nn.Module):
    """The tanh form of GELU, written as the sigmoid that it equals, in blocks that stay in cache.

    It overwrites its input, which is always a linear layer's fresh output.
    """

    _LINEAR = 2 * math.sqrt(2 / math.pi)
    _CUBIC = 0.044715 * _LINEAR

    def forward(self, x: Tensor) -> Tensor:
        linear = torch.tensor(self._LINEAR)
        for block in x.view(-1).split(2**16):
            exact = block.float()
            gate = torch.addcmul(linear, exact, exact, value=self._CUBIC).mul_(exact).sigmoid_()
            block.copy_(gate.mul_(exact))
        return x


def fuse_encoder(network: nn.Module, dtype: torch.dtype) -> None:
    """The layers keep their classes, by which transformers finds their hidden states."""
    for layer in list(network.modules()):
        if type(layer).__name__ in ("SiglipEncoderLayer", "SmolVLMEncoderLayer"):
            layer.self_attn = EncoderAttention(layer.self_attn, dtype)
            layer.mlp = EncoderMlp(layer.mlp, dtype)
    replace_layers(network, named("GELUTanh"), lambda _: InPlaceGelu())
