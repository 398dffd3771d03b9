"""Where a long job's pieces run: in this process, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
Worker = Callable[[Sequence[Job]], Iterator[Result]]
OnCount = Callable[[float, int], object]  # takes the number done and the total


class Runner(Protocol):
    """Gives every job's results once, in any order. Workers, jobs and results can be pickled."""

    def __call__(self, worker: Worker[Job, Result], jobs: Sequence[Job]) -> Iterator[Result]: ...


def run_here(worker: Worker[Job, Result], jobs: Sequence[Job]) -> Iterator[Result]:
    return worker(jobs)
