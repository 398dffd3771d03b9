"""Where a long job's pieces run: in this process, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

type Worker[Job, Result] = Callable[[Sequence[Job]], Iterator[Result]]
OnCount = Callable[[float, int], object]  # takes the number done and the total


class Runner(Protocol):
    """Gives every job's results once, in any order. Workers, jobs and results can be pickled."""

    def __call__[Job, Result](
        self, worker: Worker[Job, Result], jobs: Sequence[Job]
    ) -> Iterator[Result]: ...


def run_here[Job, Result](worker: Worker[Job, Result], jobs: Sequence[Job]) -> Iterator[Result]:
    return worker(jobs)
