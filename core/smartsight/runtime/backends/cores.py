"""Running independent pieces of work a core each."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch.__config__ import parallel_info


def map_on_cores[In, Out](work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
    """Like `map`, in rounds of one item per core; what is left over uses all cores at once.

    Cores that share one operation wait for each other after it, and idle through its serial part.
    """
    cores = torch.get_num_threads()
    spread = 0

    def without_gradients(item: In) -> Out:
        with torch.inference_mode():
            return work(item)

    with ThreadPoolExecutor(cores, "smartsight-core", _confine_thread) as pool:
        if len(items) >= cores and pool.submit(_is_confined).result():
            spread = len(items) - len(items) % cores
        for first in range(0, spread, cores):
            yield from pool.map(without_gradients, items[first : first + cores])
    yield from map(without_gradients, items[spread:])


def _confine_thread() -> None:
    """OpenMP's limit is per thread. `torch.set_num_threads` would change the whole process, and
    leave MKL in a mode that slows every later attention call."""
    torch.get_num_threads()  # a thread's first use of PyTorch resets its limit
    _openmp().limit(limits=1)


def _is_confined() -> bool:
    """False where PyTorch does not use OpenMP, or the user has fixed MKL's thread count."""
    counts = re.findall(r"(?:at::get_num|mkl_get_max)_threads\(\) : (\d+)", parallel_info())
    return set(counts) == {"1"}


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
