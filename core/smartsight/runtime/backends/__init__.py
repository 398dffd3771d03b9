"""Whatever differs by device."""

import torch

from smartsight.errors import InputError
from smartsight.runtime.backends.cpu import CpuBackend
from smartsight.runtime.backends.cuda import CudaBackend
from smartsight.runtime.backends.mps import MpsBackend
from smartsight.runtime.backends.portable import Backend, Rounding

# By device type.
BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "cuda": CudaBackend, "mps": MpsBackend}


def backend_for(device: torch.device, dtype: torch.dtype, is_stock: bool = True) -> Backend:
    """The device's own back end if it can run here, and otherwise the portable one."""
    backend = BACKENDS.get(device.type, Backend)(device, dtype, is_stock)
    return backend if backend.works() else Backend(device, dtype, is_stock)


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or _best_device())
    except RuntimeError:
        device = None
    if device is None or device.type not in BACKENDS:
        raise InputError(f"Bad option device={name!r}: use {', '.join(BACKENDS)} or cuda:N.")
    return BACKENDS[device.type].resolve(device)


def choose_dtype(name: str | None, device: torch.device) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name) if name else BACKENDS[device.type].best_dtype(device)
    return dtype


def _best_device() -> str:
    if torch.cuda.is_available() and CudaBackend.has_kernels(torch.device("cuda")):
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


__all__ = ["BACKENDS", "Backend", "Rounding", "backend_for", "choose_device", "choose_dtype"]
