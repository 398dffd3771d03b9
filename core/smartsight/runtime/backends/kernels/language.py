"""A Llama-style decoder layer's arithmetic in fewer operations.

On a CPU, dispatching a stock decoder layer's small operations takes as long as its matrix
products; on a GPU each is a kernel of its own.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.functional import rms_norm, silu

from smartsight.runtime.backends.kernels.linear import Joined

Norm = Callable[[Tensor], Tensor]

_LLAMA_STYLE = {
    f"{name}DecoderLayer" for name in ("Llama", "Qwen2", "Qwen2VL", "Qwen2_5_VL", "Qwen3VLText")
}


class FusedDecoderLayer(nn.Module):
    def __init__(self, layer: Any, make_norm: Callable[[Any], Norm]) -> None:
        super().__init__()
        attention = layer.self_attn
        self.index = attention.layer_idx
        self.scale = attention.scaling
        self.head_size = attention.head_dim
        self.kv_heads = attention.config.num_key_value_heads
        self.norms = make_norm(layer.input_layernorm), make_norm(layer.post_attention_layernorm)
        self.query_key_value = Joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self.head_norms = [
            make_norm(getattr(attention, n)) for n in ("q_norm", "k_norm") if hasattr(attention, n)
        ]
        self.output = attention.o_proj
        self.gate_up = Joined(layer.mlp.gate_proj, layer.mlp.up_proj)
        self.down = layer.mlp.down_proj

    def forward(
        self,
        hidden: Tensor,
        *,
        position_embeddings: tuple[Tensor, Tensor],
        attend: Callable[..., Tensor],
        **_: Any,
    ) -> Tensor:
        rows, tokens, _width = hidden.shape
        heads = self.query_key_value(self.norms[0](hidden))
        heads = heads.view(rows, tokens, -1, self.head_size).transpose(1, 2)
        query_key, value = heads.tensor_split((-self.kv_heads,), dim=1)
        if self.head_norms:
            parts = query_key.tensor_split((-self.kv_heads,), dim=1)
            normed = [norm(x) for norm, x in zip(self.head_norms, parts, strict=True)]
            query_key = torch.cat(normed, 1)
        cos, signed_sin = position_embeddings
        rolled = query_key.roll(self.head_size // 2, -1)
        rotated = torch.addcmul(query_key * cos, rolled, signed_sin)
        query, key = rotated.tensor_split((-self.kv_heads,), dim=1)
        mixed = attend(self.index, query, key, value, self.scale)
        hidden = self.output(mixed.reshape(rows, tokens, -1)).add_(hidden)
        gate, up = self.gate_up(self.norms[1](hidden)).chunk(2, dim=-1)
        output: Tensor = self.down(silu(gate).mul_(up)).add_(hidden)
        return output


def fuse_decoder(decoder: Any, make_norm: Callable[[Any], Norm]) -> None:
    known = all(type(layer).__name__ in _LLAMA_STYLE for layer in decoder.layers)
    if known and decoder.config.hidden_act == "silu":
        decoder.layers = nn.ModuleList(FusedDecoderLayer(x, make_norm) for x in decoder.layers)
        decoder.rotary_emb.register_forward_hook(_sign_the_sine)


def fused_norm(stock: Any) -> Norm:
    weight = stock.weight.detach()
    epsilon = stock.variance_epsilon
    return lambda x: rms_norm(x, weight.shape, weight, epsilon)


def unfused_norm(stock: Any) -> Norm:
    """PyTorch fuses its norm only on GPUs. This takes half the operations of its CPU version."""
    width = len(stock.weight)
    floor = torch.tensor(math.sqrt(stock.variance_epsilon * width))
    gain = stock.weight.detach() * math.sqrt(width)
    return lambda x: (x / vector_norm(x, dim=-1, keepdim=True).hypot_(floor)).mul_(gain)


def _sign_the_sine(_: nn.Module, __: Any, output: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Negate half of the sine once, so that no layer has to negate half of each head."""
    cos, sin = output
    first, second = sin.chunk(2, dim=-1)
    return cos[:, None], torch.cat([-first, second], dim=-1)[:, None]
