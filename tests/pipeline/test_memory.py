"""Running out of memory in the middle of a call."""

import numpy as np
import pytest
import torch

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.marks import under_both_selections
from smartsight import OutOfMemoryError
from smartsight.runtime.decoder import Decoder

EARLY = {"vav_ratio": 1e6, "vav_window": 2, "min_new_tokens": 24}
ERRORS = {
    "cpu": lambda: torch.empty(2**60, dtype=torch.uint8),
    "numpy": lambda: np.empty(2**60, np.uint8),
    "cuda": lambda: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA")),
}


@pytest.fixture
def failing(monkeypatch):
    """Makes the decode steps with these numbers run out of memory."""
    real = Decoder.step

    def script(numbers, fail=ERRORS["cpu"]):
        counter = iter(range(10**6))
        monkeypatch.setattr(
            Decoder, "step", lambda *a: fail() if next(counter) in numbers else real(*a)
        )

    return script


@pytest.mark.parametrize("kind", ERRORS)
def test_out_of_memory_drops_the_cache_and_tries_once_more(engine, clip, failing, kind):
    wanted = engine.ask(clip, "What?")
    engine.cache.put("another video", np.zeros(9))
    failing({1}, ERRORS[kind])
    assert_same_answer(engine.ask(clip, "What?"), wanted)
    assert engine.cache.get("another video") is None


@under_both_selections
def test_a_second_failure_names_the_setting_and_poisons_nothing(engine, clip, failing):
    wanted = engine.ask(clip, "What?")
    failing({0, 1})
    with pytest.raises(OutOfMemoryError, match=r"while sampling.*Lower num_candidates"):
        engine.ask(clip, "What?")
    assert_same_answer(engine.ask(clip, "What?"), wanted)


@under_both_selections
def test_a_stream_that_starts_over_repeats_no_text(engine, clip, failing, says):
    says("One two three four five six.")
    failing({12})
    *pieces, answer = engine.stream(clips.turn(clip), **EARLY | {"max_new_tokens": 40})
    assert "".join(pieces) == answer.text == "One two three four five six."


def test_another_runtime_error_is_not_retried(engine, clip, failing):
    failing({0}, lambda: torch.zeros(2) @ torch.zeros(3))
    with pytest.raises(RuntimeError, match="size"):
        engine.ask(clip, "What?")
