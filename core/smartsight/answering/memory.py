"""Running out of memory: drop what is cached, try once more, then say what to lower."""

import gc
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TypeVar

import torch

from smartsight.cache import CallCache
from smartsight.control import Control, Progress, Stage
from smartsight.decoding.runtime import Runtime
from smartsight.errors import OutOfMemoryError

T = TypeVar("T")

_SETTINGS: dict[Stage, str] = {
    "reading": "num_frames",
    "encoding": "num_frames",
    "prefilling": "num_frames, or shorten the conversation",
    "sampling": "num_candidates or num_frames",
    "finishing": "max_new_tokens",
    "checking": "num_frames",
}


class MemoryGuard:
    """Work that it guards has to use its `control`, which tells it the stage."""

    def __init__(self, runtime: Runtime, cache: CallCache, control: Control) -> None:
        self._runtime, self._cache = runtime, cache
        # Not a field: a callback that held `self` would keep the call's tensors in a cycle.
        stages: list[Stage] = ["reading"]
        self._stages = stages

        def follow(progress: Progress) -> None:
            stages[0] = progress.stage
            if control.on_progress:
                control.on_progress(progress)

        self.control = replace(control, on_progress=follow)

    def call(self, work: Callable[[], T]) -> T:
        def once() -> Generator[T, None, None]:
            yield work()

        [result] = self.iterate(once)
        return result

    def iterate(self, start: Callable[[], Generator[T, None, None]]) -> Generator[T, None, None]:
        for _ in range(2):
            try:
                yield from start()
                return
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
            self._free()  # outside the handler, whose traceback holds the failed try's tensors
        stage = self._stages[0]
        raise OutOfMemoryError(
            f"Ran out of memory while {stage}, even with an empty cache. Lower {_SETTINGS[stage]}."
        )

    def _free(self) -> None:
        with self._runtime.exclusive(self.control):
            self._cache.drop_own()
            self._runtime.drop_caches()
            gc.collect()
            torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, PyTorch raises a plain RuntimeError."""
    words = "can't allocate memory", "not enough memory", "out of memory", "bad_alloc"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        phrase in str(error) for phrase in words
    )
