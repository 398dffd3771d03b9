"""Apple's GPUs, through the portable back end. This has not run on one."""

import torch

from smartsight.errors import InputError
from smartsight.runtime.backends.portable import Backend


class MpsBackend(Backend):
    @staticmethod
    def resolve(device: torch.device) -> torch.device:
        if not torch.backends.mps.is_available() or device.index:
            raise InputError(f"Bad option device='{device}': PyTorch finds no such device.")
        return torch.device("mps", 0)  # the name that its tensors report

    @staticmethod
    def free_bytes(device: torch.device) -> int:
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()

    def release_memory(self) -> None:
        torch.mps.empty_cache()
