"""Whatever differs by device."""

import torch

from smartsight.errors import InputError
from smartsight.runtime.backends.cpu import CpuBackend
from smartsight.runtime.backends.cuda import CudaBackend
from smartsight.runtime.backends.portable import Backend

BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "cuda": CudaBackend}  # by device type


def backend_for(device: torch.device, dtype: torch.dtype, is_stock: bool = True) -> Backend:
    """The device's own back end if it can run here, and otherwise the portable one."""
    backend = BACKENDS.get(device.type, Backend)(device, dtype, is_stock)
    return backend if backend.works() else Backend(device, dtype, is_stock)


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in BACKENDS:
        raise InputError(f"Bad option device={name!r}: use {', '.join(BACKENDS)} or cuda:N.")
    return BACKENDS[device.type].resolve(device)


def choose_dtype(name: str | None, device: torch.device) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name) if name else BACKENDS[device.type].best_dtype(device)
    return dtype


__all__ = ["BACKENDS", "Backend", "backend_for", "choose_device", "choose_dtype"]
