"""Running independent pieces of work a core each."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

In = TypeVar("In")
Out = TypeVar("Out")


def map_on_cores(work: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
    """Like `map`, in rounds of one item per core; what is left over uses all cores at once.

    Cores that share one operation wait for each other after it, and idle through its serial part.
    """
    cores = torch.get_num_threads()
    # Only OpenMP lets each thread have its own thread count.
    spread = len(items) - len(items) % cores if torch.backends.openmp.is_available() else 0
    ready = threading.Barrier(cores)

    def confine(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would otherwise undo the next one
        torch.set_num_threads(1)
        ready.wait()

    def without_gradients(item: In) -> Out:
        with torch.inference_mode():
            return work(item)

    if spread:
        with ThreadPoolExecutor(cores, "smartsight-core") as pool:
            try:
                list(pool.map(confine, range(cores)))
            finally:
                ready.abort()
                torch.set_num_threads(cores)  # the workers also set the default for new threads
            for first in range(0, spread, cores):
                yield from pool.map(without_gradients, items[first : first + cores])
    yield from map(without_gradients, items[spread:])
