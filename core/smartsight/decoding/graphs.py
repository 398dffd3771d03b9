"""Capturing a decode step as a CUDA graph."""

import threading
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# A step reads and writes fixed buffers, and running it twice changes nothing more.
Step = Callable[[], tuple[Tensor, Tensor]]
Capture = Callable[[Step], Step]
# One capture at a time: it waits for the whole device, and all models share its stream.
_capturing = threading.Lock()


class CheckedStep:
    """A captured step that gives way to the plain one, with a warning, if it fails or differs.

    It is checked on its first two uses. Only the second has inputs that the capture did not see.
    """

    def __init__(self, step: Step, capture: Capture) -> None:
        self._plain, self._checks_left = step, 2
        try:
            self._step = capture(step)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._give_way(f"could not be recorded ({error})")

    def __call__(self) -> tuple[Tensor, Tensor]:
        if not self._checks_left:
            return self._step()
        self._checks_left -= 1
        expected = self._plain()
        if not all(
            torch.allclose(got, wanted, rtol=1e-2, atol=1e-3, equal_nan=True)
            for got, wanted in zip(self._step(), expected, strict=True)
        ):
            self._give_way("differs from the plain one")
            return self._plain()  # again, to overwrite whatever the captured step stored
        return expected

    def _give_way(self, reason: str) -> None:
        message = f"A captured decode step {reason}; the slower, plain step runs instead."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._step, self._checks_left = self._plain, 0


def capture_cuda_graph(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with _capturing:
        stream = _capture_stream(torch.cuda.current_device())
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()  # cuBLAS sets itself up for a stream on first use, which a capture must not see
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                outputs = step()
        torch.cuda.current_stream().wait_stream(stream)

    def replay() -> tuple[Tensor, Tensor]:
        graph.replay()
        return outputs

    return replay


@cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
