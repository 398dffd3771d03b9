"""The GPU path against the CPU's and against the slow reference. `make gpu` runs these."""

import asyncio

import numpy as np
import pytest
import torch

from helpers import clips
from helpers.checks import assert_same_answer
from smartsight import SmartSight

pytestmark = [pytest.mark.needs_cuda, pytest.mark.filterwarnings("error:A captured decode step")]
OPTIONS = {"num_frames": 8, "seed": 0, "max_new_tokens": 24, "selection": "tac"}
EARLY = {"vav_ratio": 1e6, "vav_window": 3, "min_new_tokens": 24}


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def test_a_gpu_and_half_precision_are_chosen(checkpoint):
    engine = SmartSight(checkpoint)
    assert (engine.device.type, engine.dtype.itemsize) == ("cuda", 2)


def test_greedy_tokens_equal_the_cpus_across_requests_and_buckets(checkpoint, family_engine):
    engine = SmartSight(checkpoint, device="cuda", dtype="float32", **OPTIONS)
    for seed, tokens in enumerate([24, 140, 24]):
        messages = clips.turn(clips.scenes(seed=seed), "Why? " * (seed + 1))
        options = {"temperature": 0, "min_new_tokens": tokens, "max_new_tokens": tokens}
        wanted = family_engine.chat(messages, **options)
        assert_same_answer(engine.chat(messages, **options), wanted, tol=2e-3)


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-3), ("bfloat16", 0.15)])
@pytest.mark.parametrize("count", [10, 20])
def test_candidates_attend_as_the_reference_does(checkpoint, reference, clip, dtype, tol, count):
    engine = SmartSight(checkpoint, device="cuda", dtype=dtype, **OPTIONS)
    answer = engine.chat(clips.turn(clip), num_candidates=count, **EARLY)
    reference.prepare(clips.turn(clip), 8)
    for candidate in answer.candidates:
        trace = reference.trace(candidate.token_ids)
        np.testing.assert_allclose(candidate.frame_attention, trace.frames.mean(0), rtol=tol)


def test_a_seed_repeats_cached_and_from_another_thread(checkpoint, clip):
    engine = SmartSight(checkpoint, device="cuda", **OPTIONS, **EARLY)
    engine.cache.clear()
    cold = engine.ask(clip, "What?")
    assert_same_answer(engine.ask(clip, "What?"), cold, tol=0)
    assert_same_answer(asyncio.run(engine.aask(clip, "What?")), cold, tol=0)


def test_steps_replay_a_graph(checkpoint, clip, monkeypatch):
    engine = SmartSight(checkpoint, device="cuda", **OPTIONS, **EARLY)
    engine.ask(clip, "What?")
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    engine.ask(clip, "What?")
    assert len(replays) == 23
