"""Stand-ins for parts of the vision encoders, with the same arithmetic."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import apply_rotary_pos_emb_vision

from smartsight.runtime.backends.kernels import named, replace_layers


class BatchedWindows(nn.Module):
    """Qwen2.5-VL's window attention as one padded batch.

    The stock layer makes a call for each window: some 7,000 for 32 frames at 392 pixels.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv = attention.qkv
        self.proj = attention.proj
        self.heads = attention.num_heads

    def forward(
        self,
        hidden: Tensor,
        cu_seqlens: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        **_: Any,
    ) -> Tensor:
        query, key, value = self.qkv(hidden).view(len(hidden), 3, self.heads, -1).unbind(1)
        query, key = apply_rotary_pos_emb_vision(query, key, *position_embeddings)
        starts = cu_seqlens[:-1, None]
        ends = cu_seqlens[1:, None]
        places = starts + torch.arange(int((ends - starts).max()), device=starts.device)
        real = places < ends  # [windows, longest]
        places = places.clamp(max=len(hidden) - 1)
        query, key, value = (x[places].transpose(1, 2) for x in (query, key, value))
        mask = None if real.all() else real[:, None, None]
        mixed = scaled_dot_product_attention(query, key, value, mask)
        output: Tensor = self.proj(mixed.transpose(1, 2)[real].flatten(1))
        return output


def streamline(network: nn.Module) -> None:
    """Make the changes that pay on every device."""
    replace_layers(network, named("Qwen2_5_VLVisionAttention"), BatchedWindows)
    # Patch embeddings come out transposed. The residual stream would inherit that layout, and
    # every norm in the vision encoder would copy it.
    for module in network.modules():
        if type(module).__name__.endswith("VisionEmbeddings"):
            module.register_forward_hook(lambda _, __, output: output.contiguous())
        if type(module).__name__ == "Qwen2_5_VLVisionBlock":
            module.register_forward_hook(_within_half_precision)


def _within_half_precision(_: nn.Module, __: Any, output: Tensor) -> Tensor:
    """A few values overflow float16 in the last block. The norm that follows would spread NaN."""
    most = torch.finfo(torch.float16).max
    return output.clamp(-most, most) if output.dtype == torch.float16 else output
