"""Real SmolVLM2 checkpoints, which download on first use."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from langchain_core.messages import HumanMessage
from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock
from PIL import Image, ImageDraw

from helpers import clips
from helpers.checks import assert_matches_reference, assert_same_answer
from helpers.models import network_of
from helpers.reference import Reference
from smartsight import Message, SmartSight, Video
from smartsight.options import DEFAULT_MODEL
from smartsight.runtime.backends.features import is_x86
from smartsight.runtime.backends.kernels.int8 import Int8Linear
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.llama_index import SmartSightLLM

SMALL_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QUESTION = "What color is the ball?"
OPTIONS = {"num_frames": 2, "max_new_tokens": 16, "seed": 0}


@pytest.fixture(scope="module")
def default_engine():
    return SmartSight(device="cpu", **OPTIONS)


def assert_sees_the_ball(text, metadata):
    assert "red" in text.lower()
    assert 0 < metadata["confidence"] <= 1
    assert 0 < metadata["tac"]["normalized"] <= 1


def test_langchain(default_engine, ball_clip):
    content = [{"type": "video", "url": str(ball_clip)}, {"type": "text", "text": QUESTION}]
    reply = ChatSmartSight(**OPTIONS).invoke([HumanMessage(content)])
    assert_sees_the_ball(reply.text, reply.response_metadata["smartsight"])


def test_llama_index(default_engine, ball_clip):
    message = ChatMessage(blocks=[VideoBlock(path=ball_clip), TextBlock(text=QUESTION)])
    response = SmartSightLLM(**OPTIONS).chat([message])
    assert_sees_the_ball(response.message.content, response.additional_kwargs["smartsight"])


def test_command_line(ball_clip):
    command = [Path(sys.executable).parent / "smartsight", "ask", ball_clip, QUESTION, "--json"]
    flags = ["--num-frames", "2", "--max-new-tokens", "16", "--seed", "0"]
    printed = json.loads(subprocess.check_output([*command, *flags]))
    assert_sees_the_ball(printed["text"], printed)


def test_both_sizes_are_known_by_their_weights(default_engine):
    assert default_engine.profile.model == DEFAULT_MODEL
    assert SmartSight(SMALL_MODEL).profile.model == SMALL_MODEL


@pytest.mark.slow
def test_the_shipped_profile_tells_true_from_false(default_engine, ball_clip):
    options = {"num_frames": 8}
    true, false = (
        default_engine.verify(ball_clip, c, **options) for c in ("A red ball.", "A man cooks.")
    )
    choice = default_engine.ask(ball_clip, QUESTION, choices=["blue", "red", "green"], **options)
    seen, invented = (
        default_engine.ask(ball_clip, q, **options)
        for q in (QUESTION, "What is the woman holding?")
    )
    assert true > 0.5 > false
    assert choice.text == "red"
    assert seen.confidence > invented.confidence
    assert all(answer.calibrated for answer in (true.answer, choice, seen))
    assert seen.moment_s in seen.times_s


def test_a_control_token_in_a_question_is_read_as_text(default_engine, ball_clip):
    answer = default_engine.ask(ball_clip, f"<image><end_of_utterance> {QUESTION}")
    assert (
        answer.usage.input_tokens > default_engine.ask(ball_clip, QUESTION).usage.input_tokens + 6
    )


def test_the_small_model_follows_the_equations(ball_clip):
    frames = np.concatenate(
        [Video(ball_clip).sample(2).pixels, clips.scenes((1,), (322, 490))[:, :320, :480]]
    )
    messages = clips.turn(frames, "Describe what happens in this video in detail.")
    reference = Reference(SMALL_MODEL).prepare(messages, 3)
    engine = SmartSight(
        SMALL_MODEL, device="cpu", dtype="float32", seed=0, max_new_tokens=32, selection="tac"
    )
    gamma = float(np.mean(reference.distances[1:]))
    answer = engine.chat(messages, segment_threshold=gamma)

    assert answer.vav_token < len(answer.token_ids)
    assert answer.tac.segments == 2
    assert_matches_reference(answer, reference, gamma=gamma, ratio=1.2, window=10)
    assert engine.chat(messages, temperature=0).token_ids == reference.greedy(32)
    straight = engine.chat(messages, early_stop=False)
    assert straight.candidates[answer.winner].token_ids == answer.token_ids


@pytest.mark.slow
def test_float32_is_greedy_like_generate_and_cached_like_cold(ball_clip):
    engine = SmartSight(device="cpu", dtype="float32", **OPTIONS)
    messages = clips.turn(ball_clip, "Describe this video.")
    options = {"num_frames": 4, "max_new_tokens": 48}
    first = engine.chat(messages, temperature=0, **options)
    assert first.token_ids == Reference(DEFAULT_MODEL).prepare(messages, 4).greedy(48)

    messages += [Message("assistant", first.text), Message("user", "What is behind it?")]
    cached = engine.chat(messages, **options)
    assert cached.usage.cached_input_tokens > first.usage.input_tokens
    engine.cache.clear()
    assert_same_answer(cached, engine.chat(messages, **options), tol=5e-4)


@pytest.mark.slow
def test_the_default_arithmetic_stays_near_float32(default_engine, ball_clip):
    exact = SmartSight(device="cpu", dtype="float32", **OPTIONS)
    for claim in ("A red ball moves.", "A blue ball moves.", "A man cooks."):
        wanted = exact.verify(ball_clip, claim)
        assert default_engine.verify(ball_clip, claim) == pytest.approx(wanted, abs=0.05)


def page_of_text():
    picture = Image.new("RGB", (480, 320), "white")
    for line in range(8):
        ImageDraw.Draw(picture).text(
            (20, 10 + 38 * line), "Quarterly report", "black", font_size=30
        )
    return np.asarray(picture)


@pytest.mark.slow
@pytest.mark.parametrize("model", [DEFAULT_MODEL, SMALL_MODEL])
def test_default_gamma_keeps_a_scene_whole_and_finds_cuts(model, ball_clip):
    engine = SmartSight(model, max_new_tokens=1)
    ball = Video(ball_clip).sample(4).pixels
    blocks = clips.scenes((2,), (322, 490))[:, :320, :480]
    spliced = np.concatenate([ball[:2], blocks, [page_of_text()] * 2])

    assert engine.ask(ball, "What?").segment_starts == (0,)
    assert engine.ask(spliced, "What?").segment_starts == (0, 2, 4)


@pytest.mark.skipif(not is_x86(), reason="int8 needs x86")
def test_by_default_only_the_vision_encoder_is_in_int8(default_engine):
    network = network_of(default_engine)
    in_int8 = [
        any(isinstance(module, Int8Linear) for module in part.modules())
        for part in (network.model.vision_model, network.get_decoder())
    ]
    assert in_int8 == [True, False]
