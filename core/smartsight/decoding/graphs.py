"""Capturing a decode step as a CUDA graph."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# A step reads and writes fixed buffers, and running it twice changes nothing more.
Step = Callable[[], tuple[Tensor, Tensor]]
Capture = Callable[[Step], Step]


def checked_capture(step: Step, capture: Capture) -> Step:
    """The captured step if it reproduces the plain one, else the plain one with a warning."""
    expected = step()
    captured = capture(step)
    if all(
        torch.allclose(got, wanted, rtol=1e-2, atol=1e-3, equal_nan=True)
        for got, wanted in zip(captured(), expected, strict=True)
    ):
        return captured
    warnings.warn(
        "A captured decode step differs from the plain one, which runs instead and is slower.",
        RuntimeWarning,
        stacklevel=2,
    )
    return step


def capture_cuda_graph(step: Step) -> Step:
    stream = _capture_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()  # cuBLAS sets itself up for a stream on first use, which a capture must not see
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = step()

    def replay() -> tuple[Tensor, Tensor]:
        graph.replay()
        return outputs

    return replay


@cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
