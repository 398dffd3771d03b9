"""Grouping indices into runs of neighbours."""

from collections.abc import Iterable, Iterator
from itertools import groupby


def runs_of(indices: Iterable[int]) -> Iterator[range]:
    """The indices have to rise. 1, 2, 3, 7 gives `range(1, 4)` and `range(7, 8)`."""
    for _, pairs in groupby(enumerate(indices), key=lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        yield range(run[0], run[-1] + 1)
