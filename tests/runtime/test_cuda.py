"""The GPU path against the CPU's and against the slow reference. `make gpu` runs these."""

import asyncio
import gc
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf

from helpers import clips, more_families, tiny
from helpers.checks import assert_same_answer
from helpers.sharing import at_once
from smartsight import Image, Message, OutOfMemoryError, SmartSight
from smartsight.jobs import doctor
from smartsight.models.auxiliary import AuxiliaryModels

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


@pytest.mark.parametrize(
    ("dtype", "tol"), [("float32", 1e-3), ("bfloat16", 0.15), ("float16", 0.03)]
)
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


@pytest.mark.parametrize("family", tiny.FAMILIES | more_families.FAMILIES)
def test_every_family_equals_the_cpu_through_a_second_turn(checkpoints, family):
    options = OPTIONS | {"dtype": "float32", "num_frames": 5, "temperature": 0}
    gpu, cpu = (SmartSight(checkpoints[family], device=name, **options) for name in ("cuda", "cpu"))
    first = clips.turn(clips.scenes(size=(70, 168)))
    second = [*first, Message("assistant", "It moves."), Message("user", "Why?")]
    for messages in (first, second):
        assert_same_answer(gpu.chat(messages), cpu.chat(messages), tol=2e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_confidences_equal_the_cpus(checkpoint, clip, dtype):
    def confidences(**placement):
        engine = SmartSight(checkpoint, **placement, **OPTIONS | {"selection": "auto"})
        return [
            float(engine.verify(clip, "A ball rolls. It is red.")),
            engine.chance_of_yes(clip, "Is it red?"),
            engine.ask(clip, "Which?", choices=["red", "green", "blue"]).confidence,
        ]

    wanted = confidences(device="cpu", dtype="float32")
    tol = 1e-3 if dtype == "float32" else 0.05
    assert confidences(device="cuda", dtype=dtype) == pytest.approx(wanted, abs=tol)


def test_an_image_and_a_schema(checkpoint):
    engine = SmartSight(checkpoint, device="cuda", **OPTIONS)
    schema = {
        "type": "object",
        "properties": {"red": {"type": "boolean"}},
        "required": ["red"],
        "additionalProperties": False,
    }
    [turn] = clips.turn(clips.scenes())
    messages = [Message("user", [Image(clips.scenes()[0]), *turn.parts])]
    answer = engine.chat(messages, response_schema=schema, max_new_tokens=60)
    assert json.loads(answer.text) in ({"red": True}, {"red": False})


def test_the_image_text_encoder_equals_the_cpus(encoder):
    gpu, cpu = (AuxiliaryModels(name, True).encoder(encoder).result() for name in ("cuda", "cpu"))
    pictures = list(clips.scenes((20,)))
    torch.testing.assert_close(gpu.pictures(pictures), cpu.pictures(pictures), atol=0.03, rtol=0)
    torch.testing.assert_close(gpu.texts(["a ball"]), cpu.texts(["a ball"]), atol=0.03, rtol=0)


def test_a_borrowed_model_still_generates_as_before(checkpoint, clip):
    model = hf.AutoModelForImageTextToText.from_pretrained(checkpoint).cuda()
    processor = hf.AutoProcessor.from_pretrained(checkpoint)
    prompt = torch.arange(10, device="cuda")[None]
    before = model.generate(input_ids=prompt, max_new_tokens=8)
    options = OPTIONS | {"temperature": 0}
    answer = SmartSight(model, processor=processor, **options).ask(clip, "What?")
    wanted = SmartSight(checkpoint, device="cpu", dtype="float32", **options).ask(clip, "What?")
    assert_same_answer(answer, wanted, tol=2e-3)
    assert torch.equal(model.generate(input_ids=prompt, max_new_tokens=8), before)


def test_two_models_capture_and_answer_at_once(checkpoints):
    engines = [
        SmartSight(checkpoints[name], device="cuda", dtype="float32", **OPTIONS)
        for name in tiny.FAMILIES
    ]
    jobs = [(engine, frames) for frames in (2, 4, 6, 8) for engine in engines]

    def ask(job):
        return job[0].chat(clips.turn(clips.scenes()), num_frames=job[1], **EARLY)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, jobs))
    for answer, job in zip(together, jobs, strict=True):
        assert_same_answer(answer, ask(job), tol=2e-3)


def test_sixteen_callers_get_their_own_answers(checkpoint):
    engine = SmartSight(checkpoint, device="cuda", dtype="float32", **OPTIONS, **EARLY)
    calls = [partial(engine.ask, clips.scenes(seed=seed), "Why?") for seed in range(16)]
    for answer, call in zip(at_once(engine, *calls), calls, strict=True):
        assert_same_answer(answer, call(), tol=2e-3)


def test_the_doctor_passes_this_gpu():
    assert [check.name for check in doctor.check("cuda") if not check.passed] == []


def test_closing_gives_the_memory_back(checkpoint, clip):
    def allocated_after_a_call():
        with SmartSight(checkpoint, device="cuda", dtype="float16", **OPTIONS, **EARLY) as engine:
            engine.ask(clip, "What?")
            during = torch.cuda.memory_allocated()
        gc.collect()
        return during, torch.cuda.memory_allocated()

    _, floor = allocated_after_a_call()  # cuBLAS keeps its workspaces
    during, after = allocated_after_a_call()
    assert after == floor < during


def test_a_model_that_does_not_fit_says_so_and_frees_the_gpu(tmp_path):
    model, processor = tiny.qwen()
    model.resize_token_embeddings(400_000, mean_resizing=False)  # 0.1 GB at each end
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_allocated()
    room = torch.cuda.memory_reserved() + 1.5e8
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(OutOfMemoryError, match=r"0\.2 GB .* do not fit .* cuda:0") as caught:
            SmartSight(tmp_path, device="cuda", dtype="float32")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert caught.value.__traceback__
    assert torch.cuda.memory_allocated() == before
