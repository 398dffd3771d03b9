"""Layers that keep a state of fixed size in place of keys and values, as Qwen3.5 has.

Such a layer is handed its state by the pass's `Attend`, as an attention layer is its keys.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, softplus
from transformers.activations import ACT2FN
from transformers.models.qwen3_5 import modeling_qwen3_5 as stock_kernels

# From a run's inputs [rows, tokens, W] and the state before it [rows, F], to its outputs and the
# state after it. A state of zeros is that of no tokens.
Recurrence = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class GatedDeltaNet(nn.Module):
    """Its state is its convolution's last inputs, and then the delta rule's matrix."""

    def __init__(self, stock: Any, index: int) -> None:
        super().__init__()
        self.stock = stock
        self.index = index  # among the recurrent layers
        self._history = stock.conv_dim, stock.conv_kernel_size - 1
        self._matrix = stock.num_v_heads, stock.head_k_dim, stock.head_v_dim
        self._sizes = [torch.Size(shape).numel() for shape in (self._history, self._matrix)]
        self.state_size = sum(self._sizes)

    def forward(self, hidden_states: Tensor, *, attend: Any, **_: Any) -> Tensor:
        stock = self.stock
        projections = stock.in_proj_qkv, stock.in_proj_b, stock.in_proj_a
        inputs = torch.cat([project(hidden_states) for project in projections], -1)
        mixed = attend.recur(self.index, self._recur, inputs)
        gate = stock.in_proj_z(hidden_states)
        normed = stock.norm(mixed.reshape(-1, stock.head_v_dim), gate.reshape(-1, stock.head_v_dim))
        output: Tensor = stock.out_proj(normed.view(gate.shape))
        return output

    def _recur(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        stock = self.stock
        rows, tokens, _ = inputs.shape
        mixed, rate, decay = inputs.split(
            [stock.conv_dim, stock.num_v_heads, stock.num_v_heads], -1
        )
        history, matrix = state.to(inputs.device).split(self._sizes, 1)
        window = torch.cat([history.view(rows, *self._history).to(mixed.dtype), mixed.mT], 2)
        convolved = conv1d(window, stock.conv1d.weight, stock.conv1d.bias, groups=stock.conv_dim)
        sizes = [stock.key_dim, stock.key_dim, stock.value_dim]
        query, key, value = ACT2FN[stock.activation](convolved).mT.split(sizes, -1)
        rule: Any = stock_kernels.torch_chunk_gated_delta_rule
        if tokens == 1:
            rule = stock_kernels.torch_recurrent_gated_delta_rule
        output, matrix = rule(
            query.reshape(rows, tokens, -1, stock.head_k_dim),
            key.reshape(rows, tokens, -1, stock.head_k_dim),
            value.reshape(rows, tokens, -1, stock.head_v_dim),
            g=-stock.A_log.float().exp() * softplus(decay.float() + stock.dt_bias),
            beta=rate.sigmoid(),
            initial_state=matrix.reshape(rows, *self._matrix),
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        after = torch.cat([window[..., tokens:].flatten(1).float(), matrix.flatten(1).float()], 1)
        return output.flatten(2), after.to(state.device)


def install(language_model: Any) -> tuple[int, int]:
    """Take over any recurrent layers. Give the shape of their states: how many, and how large.

    The attention layers are numbered again, so that no keys are kept for the others.
    """
    recurrent = [layer for layer in language_model.layers if hasattr(layer, "linear_attn")]
    if not recurrent:
        return 0, 0
    for index, layer in enumerate(recurrent):
        layer.linear_attn = GatedDeltaNet(layer.linear_attn, index)
    attending = (layer for layer in language_model.layers if layer not in recurrent)
    for index, layer in enumerate(attending):
        layer.self_attn.layer_idx = index
    return len(recurrent), recurrent[0].linear_attn.state_size
