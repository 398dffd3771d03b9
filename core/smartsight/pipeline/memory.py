"""Running out of memory: drop what is cached, try once more, then say what to lower."""

import gc
from collections.abc import Callable, Generator
from typing import TypeVar

import torch

from smartsight.base.control import Stage
from smartsight.errors import OutOfMemoryError
from smartsight.pipeline.call import Call

T = TypeVar("T")

_SETTINGS: dict[Stage, str] = {
    "reading": "num_frames",
    "encoding": "num_frames",
    "prefilling": "num_frames, or shorten the conversation",
    "sampling": "num_candidates or num_frames",
    "finishing": "max_new_tokens",
    "checking": "num_frames",
}


def with_second_try(
    steps: Callable[[Call], Generator[T, None, None]], call: Call
) -> Generator[T, None, None]:
    """A second try starts from the beginning, with the same seed."""
    for _ in range(2):
        try:
            yield from steps(call)
            return
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds the failed try's tensors.
        with call.turn:
            call.cache.release()
            call.shared.drop_caches()
            gc.collect()
            call.shared.backend.release_memory()
    stage = call.control.stage
    raise OutOfMemoryError(
        f"Ran out of memory while {stage}, even with an empty cache. Lower {_SETTINGS[stage]}."
    )


def _is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, PyTorch raises a plain RuntimeError."""
    words = "can't allocate memory", "not enough memory", "out of memory", "bad_alloc"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        phrase in str(error) for phrase in words
    )
