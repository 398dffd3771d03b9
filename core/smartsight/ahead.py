"""Reading the next items in a thread while the caller works on this one."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], count: int) -> Generator[T, None, None]:
    """Up to `count` are ready at a time. None of them may be None."""
    reader = ThreadPoolExecutor(1, "smartsight-ahead")

    def following() -> T | None:
        return next(items, None)

    try:
        waiting = deque(reader.submit(following) for _ in range(count))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(following))
            yield item
    finally:
        reader.shutdown(wait=False, cancel_futures=True)
