"""What this CPU can do. Only `has_bfloat16` follows a cap set by `ONEDNN_MAX_CPU_ISA`."""

from functools import cache

import torch


@cache
def has_bfloat16() -> bool:
    """Whether it multiplies bfloat16 in hardware: AVX-512 BF16, AMX, or ARM's BF16."""
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    # oneDNN also says yes on any AVX-512, where it emulates bfloat16 more slowly than float32.
    return not is_x86() or torch.cpu._is_avx512_bf16_supported()


def has_amx() -> bool:
    return torch.cpu._is_amx_tile_supported()


def is_x86() -> bool:
    """Whether it has AVX2 or later. Elsewhere oneDNN's int8 may be a slow reference loop."""
    return torch.cpu._is_avx2_supported()
