"""The GPU's way of stepping, run on a CPU.

A CUDA graph replays recorded kernels on fixed addresses and never runs Python again. Recording
the step's operators with `make_fx` has the same failure modes: a Python value that is baked in,
or a buffer that has been replaced.
"""

from functools import partial

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.sharing import at_once
from smartsight import LowConfidenceError, ModelError, SmartSight
from smartsight.runtime import batch, workspace
from smartsight.runtime.attention import StepAttention
from smartsight.runtime.backends import BACKENDS
from smartsight.runtime.backends.cpu import CpuBackend
from smartsight.runtime.backends.cuda import CudaBackend
from smartsight.runtime.backends.kernels import linear

EARLY = {"vav_ratio": 1e6, "vav_window": 3}


@pytest.fixture
def static_engine(family_engine, monkeypatch):
    """Builds an engine that is sized like a GPU's and captures its steps with `capture`."""

    def build(capture):
        class Capturing(CpuBackend):
            encoder_steps = CudaBackend.encoder_steps
            prefill_tokens = CudaBackend.prefill_tokens
            captures_steps = True

            def optimize(self, *arguments):
                super().optimize(*arguments)
                self.attention_dtype = None

            def capture(self, step):
                return capture(step)

        with monkeypatch.context() as patch:
            patch.setitem(BACKENDS, "cpu", Capturing)
            patch.setattr(linear, "works", lambda *_: False)
            options = family_engine.options.model_dump()
            return SmartSight(family_engine.model_name, device="cpu", **options)

    return build


def recording(captures):
    def capture(step):
        captures.append(make_fx(lambda: step())())
        return captures[-1]

    return capture


def test_captured_steps_serve_later_requests_and_equal_the_plain_ones(static_engine, family_engine):
    captures = []
    engine = static_engine(recording(captures))
    for seed, question in enumerate(["What happens here, then?", "Why?", "Who is it?"]):
        messages = clips.turn(clips.scenes(seed=seed), question)
        options = {"seed": seed, "min_new_tokens": 24, **EARLY}
        assert_same_answer(
            engine.chat(messages, **options), family_engine.chat(messages, **options)
        )
    assert len(captures) == 2  # the candidates' step and the winner's


@pytest.mark.parametrize("checkpoint", ["qwen3_5"], indirect=True)
def test_a_recurrent_state_survives_capture_and_a_shared_step(static_engine, family_engine):
    engine = static_engine(recording([]))
    requests = [(clips.scenes(seed=n), "Why?") for n in range(3)]
    options = {"min_new_tokens": 24, "vav_ratio": 1e6, "vav_window": 12, "num_candidates": 3}
    calls = [partial(engine.ask, *request, **options) for request in requests]
    for answer, request in zip(at_once(engine, *calls), requests, strict=True):
        assert_same_answer(answer, family_engine.ask(*request, **options))


def test_answers_that_outgrow_a_bucket(static_engine, family_engine, clip):
    options = {"num_candidates": 18, "early_stop": False, "max_new_tokens": 140, "seed": 1}
    engine = static_engine(recording([]))
    answer = engine.ask(clip, "What?", **options)

    lengths = [len(candidate.token_ids) for candidate in answer.candidates]
    assert min(lengths) < 128 < max(lengths)
    assert_same_answer(answer, family_engine.ask(clip, "What?", **options))
    assert_same_answer(engine.ask(clip, "Why?"), family_engine.ask(clip, "Why?"))


def test_interleaved_streams_do_not_share_buffers(static_engine, family_engine):
    engine = static_engine(lambda step: step)
    conversations = [clips.turn(clips.scenes(seed=seed)) for seed in range(2)]
    engine.chat(conversations[0], **EARLY)
    streams = [engine.stream(messages, min_new_tokens=24, **EARLY) for messages in conversations]
    assert all(isinstance(next(stream), str) for stream in streams)
    for stream, messages in zip(streams, conversations, strict=True):
        wanted = family_engine.chat(messages, min_new_tokens=24, **EARLY)
        assert_same_answer(list(stream)[-1], wanted)


def test_calls_at_once_share_a_captured_step(static_engine, family_engine, monkeypatch):
    engine, replay, sizes = static_engine(recording([])), batch.Batch._replay, []
    monkeypatch.setattr(
        batch.Batch, "_replay", lambda self, works: sizes.append(len(works)) or replay(self, works)
    )
    options = {"min_new_tokens": 24, "vav_ratio": 1e6}
    requests = [
        (clips.scenes(seed=n), "Why?", {"vav_window": 16 + 2 * n, **options}) for n in range(3)
    ]
    calls = [partial(engine.ask, video, text, **given) for video, text, given in requests]
    for answer, (video, text, given) in zip(at_once(engine, *calls), requests, strict=True):
        assert_same_answer(answer, family_engine.ask(video, text, **given))
    assert max(sizes) == 3


def frozen(step):
    outputs = step()
    return lambda: outputs


def failing(step):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [frozen, failing])
def test_a_bad_capture_gives_way_to_the_plain_step(static_engine, family_engine, clip, capture):
    with pytest.warns(RuntimeWarning, match="plain step runs instead"):
        answer = static_engine(capture).ask(clip, "What?")
    assert_same_answer(answer, family_engine.ask(clip, "What?"))


def test_a_rejected_answer_does_not_cost_the_captured_steps(static_engine, clip):
    captures = []
    engine = static_engine(lambda step: captures.append(step) or step)
    for _ in range(3):
        with pytest.raises(LowConfidenceError):
            engine.ask(clip, "What?", min_confidence=1, early_stop=False)
    assert len(captures) == 1


def test_buffers_that_a_failed_call_spoiled_are_not_reused(static_engine, clip, monkeypatch):
    engine, step = static_engine(lambda step: step), workspace.Lane.step
    wanted = engine.ask(clip, "What?")

    def spoil(lane, rows):
        for row in range(len(rows)):
            (state := lane.snapshot(row, 127)).kv.fill_(torch.nan)
            lane.restore(row, state)
        return step(lane, rows)

    with monkeypatch.context() as patch:
        patch.setattr(workspace.Lane, "step", spoil)
        with pytest.raises(ModelError, match="not finite"):
            engine.ask(clip, "What?")
    assert_same_answer(engine.ask(clip, "What?"), wanted)


def test_the_step_traces_as_one_graph(static_engine, family_engine, clip, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    options = {"num_candidates": 1, "min_new_tokens": 24}
    wanted = family_engine.ask(clip, "What?", **options)
    compiled = torch.compile(batch.decode_step, backend=backend, fullgraph=True)
    monkeypatch.setattr(batch, "decode_step", compiled)

    assert_same_answer(static_engine(lambda step: step).ask(clip, "What?", **options), wanted)
    assert len(graphs) == 1


def test_the_cuda_kernel_gets_and_gives_the_right_shapes():
    with FakeTensorMode(), torch.device("cuda"):

        def new(*shape, dtype=torch.bfloat16):
            return torch.empty(shape, dtype=dtype)

        attend = StepAttention(
            backend=CudaBackend(torch.device("cuda"), torch.bfloat16, is_stock=True),
            blocks=new(1, 2, 2, 20, 4, 224, 128),
            slot_bias=new(2, 20, 224),
            block_bias=new(2, 21, dtype=torch.float32),
            suffix=new(1, 2, 16, 4, 128, 128),
            index=new(16, dtype=torch.long),
            recurrent=new(2, 0, 16, 0),
        )
        output = attend(0, new(16, 28, 1, 128), new(16, 4, 1, 128), new(16, 4, 1, 128), 0.1)
        share = attend.mean_share()
    assert (output.shape, output.dtype) == ((16, 1, 28, 128), torch.bfloat16)
    assert share.shape == (16, 21)
