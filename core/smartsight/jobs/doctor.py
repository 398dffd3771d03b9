"""Checking a device: its fast path against the portable one, on a tiny model."""

import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from smartsight.answer import Candidate
from smartsight.calls import one_turn
from smartsight.engine import SmartSight
from smartsight.models import capacity, miniature
from smartsight.models.shared import on_the_portable_backend
from smartsight.runtime.backends import BACKENDS, backend_for, choose_device, choose_dtype

_PACKAGES = "smartsight-integrations", "torch", "transformers", "av"
_QUESTIONS = "What happens?", "Who is there?", "Where is it?", "Why?"
_TOKENS = 32
_CANDIDATES = 10
# The largest difference in a token's log-probability or its attention to the video.
_EXACT = 0.01
_ROUNDED = 0.3
# Rounding turns a random model's answer at its first near tie, so only openings can be compared.
_FEWEST_TOKENS = 2 * len(_QUESTIONS)


@dataclass(frozen=True)
class Check:
    name: str
    seconds: float  # for one question, after a first that warms up
    same_tokens: int
    difference: float
    passed: bool


def describe(device_name: str | None) -> dict[str, str]:
    device = choose_device(device_name)
    dtype = choose_dtype(None, device)
    is_cuda = device.type == "cuda"
    cpu = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        **{name: version(name) for name in _PACKAGES},
        "device": f"{device} ({torch.cuda.get_device_name(device) if is_cuda else cpu})",
        "free memory": f"{BACKENDS[device.type].free_bytes(device) / 1e9:.1f} GB",
        "back end": type(backend_for(device, dtype)).__name__,
        "dtype": str(dtype).removeprefix("torch."),
        "best model that fits": capacity.best_that_fits(device, dtype) or "none",
    }


def check(device_name: str | None) -> list[Check]:
    """The portable path first, which the others are held to."""
    device = choose_device(device_name)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        miniature.save(Path(folder))
        seconds, wanted = _answers(SmartSight(on_the_portable_backend(folder, device)))
        checks = [Check("portable, float32", seconds, len(_QUESTIONS) * _TOKENS, 0, True)]
        for name, tolerance, engine in (
            ("fast, float32", _EXACT, SmartSight(folder, device=str(device), dtype="float32")),
            ("fast, default", _ROUNDED, SmartSight(folder, device=str(device))),
        ):
            seconds, got = _answers(engine)
            gaps = [gap for pair in zip(got, wanted, strict=True) for gap in _differences(*pair)]
            worst = max(gaps, default=0)
            passed = len(gaps) >= _FEWEST_TOKENS and worst <= tolerance
            checks.append(Check(name, seconds, len(gaps), worst, passed))
    return checks


def _answers(engine: SmartSight) -> tuple[float, Sequence[Candidate]]:
    """Each question's greedy answer, written beside its samples."""
    frames = np.random.default_rng(0).integers(0, 256, (8, 112, 112, 3), np.uint8)
    answers, seconds = [], []
    with engine:
        for question in _QUESTIONS:
            engine.cache.clear()
            started_s = time.perf_counter()
            greedy, *_ = engine.candidates(
                one_turn(frames, question),
                _CANDIDATES,
                min_new_tokens=_TOKENS,
                max_new_tokens=_TOKENS,
                seed=0,
            )
            seconds.append(time.perf_counter() - started_s)
            answers.append(greedy)
    return min(seconds[1:]), answers


def _differences(got: Candidate, wanted: Candidate) -> list[float]:
    """For each token, until the two answers part."""
    same = takewhile(lambda at: got.token_ids[at] == wanted.token_ids[at], range(_TOKENS))
    return [
        max(
            abs(got.logprobs[at] - wanted.logprobs[at]), abs(got.to_video[at] - wanted.to_video[at])
        )
        for at in same
    ]
