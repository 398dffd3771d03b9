"""What becomes of a call's memory when it runs out, or the call fails."""

import gc
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import torch

from smartsight.base.control import Stage
from smartsight.errors import OutOfMemoryError, SmartSightError
from smartsight.pipeline.call import Call

_SETTINGS: dict[Stage, str] = {
    "scanning": "cache_bytes",
    "listening": "cache_bytes",
    "searching": "cache_bytes or num_frames",
    "summarizing": "num_candidates or num_frames",
    "watching": "the number of claims",
    "reading": "num_frames",
    "encoding": "num_frames",
    "prefilling": "num_frames, or shorten the conversation",
    "sampling": "num_candidates or num_frames",
    "finishing": "max_new_tokens",
    "checking": "num_frames",
}


def retry_if_out_of_memory[T](steps: Callable[[Call], Generator[T]], call: Call) -> Generator[T]:
    """Drop what is cached and start again, alone, with the same seed. Then say what to lower."""
    for _ in range(2):
        try:
            yield from steps(call)
            return
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds the failed try's tensors.
        call.control.needs_all_memory = True
        with call.model_lock:
            call.cache.release()
            call.shared.drop_caches()
            gc.collect()
            call.shared.backend.release_memory()
    stage = call.control.stage
    raise OutOfMemoryError(
        f"Ran out of memory while {stage}, even with an empty cache. Lower {_SETTINGS[stage]}."
    )


@contextmanager
def releasing_on_error(call: Call) -> Iterator[Call]:
    """An error that the caller keeps would otherwise keep the model, by its traceback's locals."""
    try:
        yield call
    except SmartSightError as error:
        traceback.clear_frames(error.__traceback__)
        vars(call).clear()  # closures in the traceback still refer to it
        raise


def _is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, PyTorch raises a plain RuntimeError."""
    words = "can't allocate memory", "not enough memory", "out of memory", "bad_alloc"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        phrase in str(error) for phrase in words
    )
