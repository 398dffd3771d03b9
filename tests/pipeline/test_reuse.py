"""The cache changes what a call costs, never what it answers."""

import os
from dataclasses import is_dataclass

import numpy as np
import pytest
import torch

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.marks import under_both_selections
from smartsight import Message, SmartSight, Video
from smartsight.media import identity
from smartsight.runtime.backends.features import is_x86


@pytest.fixture
def settled(monkeypatch):
    """Treat files as old enough for their timestamps to be trusted."""
    monkeypatch.setattr(identity, "SETTLED_NS", 0)


def with_cache_of(size, engine):
    return SmartSight(
        engine.model_name, device="cpu", cache_bytes=size, **engine.options.model_dump()
    )


def traced(engine, messages, **options):
    """The answer, checked against an engine with no cache, and the stages that it ran."""
    stages = set()
    answer = engine.chat(messages, on_progress=lambda p: stages.add(p.stage), **options)
    wanted = with_cache_of(0, engine).chat(messages, **options)
    assert wanted.usage.cached_input_tokens == 0
    assert_same_answer(answer, wanted)
    return answer, stages


def prefilled(answer):
    return answer.usage.input_tokens - answer.usage.cached_input_tokens


@under_both_selections
def test_a_new_question_reads_encodes_and_prefills_nothing_of_the_video(
    family_engine, clip, settled
):
    first, stages = traced(family_engine, clips.turn(clip))
    assert {"reading", "encoding"} <= stages
    assert first.usage.cached_input_tokens == 0

    second, stages = traced(family_engine, clips.turn(clip, "Why?"))
    assert not {"reading", "encoding"} & stages
    assert prefilled(second) < 25


@under_both_selections
def test_a_later_turn_prefills_only_its_new_tokens(family_engine, clip):
    messages = clips.turn(clip, "A long question. " * 9)
    for question in ("And then?", "Why?"):
        before, _ = traced(family_engine, messages)
        messages += [Message("assistant", "Blocks."), Message("user", question)]
        after, _ = traced(family_engine, messages)
        assert after.usage.cached_input_tokens >= before.usage.input_tokens


def test_a_later_turn_reuses_the_answer_that_it_repeats(engine, clip):
    # A random model writes mostly broken UTF-8; find an answer whose first bytes survive as text.
    answers = (engine.chat(clips.turn(clip), seed=s, max_new_tokens=4) for s in range(400))
    first = next(a for a in answers if len(a.text) == 4 and a.text.isascii())
    messages = [*clips.turn(clip), Message("assistant", first.text), Message("user", "Why?")]
    second, _ = traced(engine, messages)
    assert second.usage.cached_input_tokens == first.usage.input_tokens + 3


def test_a_second_video_in_a_later_turn_reuses_the_first_turn(family_engine, clip):
    first, _ = traced(family_engine, clips.turn(clip))
    later = [Message("assistant", "Blocks."), *clips.turn(clips.scenes(seed=4))]
    second, _ = traced(family_engine, clips.turn(clip) + later)
    assert second.usage.cached_input_tokens >= first.usage.input_tokens


@pytest.mark.parametrize("change", ["system prompt", "question first"])
def test_other_text_before_the_video_still_skips_the_encoder(family_engine, clip, change):
    traced(family_engine, clips.turn(clip))
    messages = {
        "system prompt": [Message("system", "Be brief."), *clips.turn(clip)],
        "question first": [Message("user", ["What happens?", Video(clip)])],
    }[change]
    answer, stages = traced(family_engine, messages)
    assert "encoding" not in stages
    assert answer.usage.cached_input_tokens == 0


@under_both_selections
def test_the_same_content_from_another_source_is_a_hit(engine, clip):
    traced(engine, clips.turn(clip))
    assert "encoding" not in traced(engine, clips.turn(clip.read_bytes()))[1]
    assert "reading" not in traced(engine, clips.turn(clip.read_bytes()))[1]


@pytest.mark.parametrize(
    ("timing", "options"), [({"start_s": 1}, {}), ({"end_s": 3}, {}), ({}, {"num_frames": 4})]
)
def test_another_range_or_count_is_read_and_prefilled_anew(
    family_engine, clip, settled, timing, options
):
    traced(family_engine, clips.turn(clip))
    answer, stages = traced(family_engine, clips.turn(Video(clip, **timing)), **options)
    assert "reading" in stages
    assert answer.usage.cached_input_tokens == 0


def test_another_rate_is_prefilled_anew(family_engine):
    for fps in (2, 1, 0.1):
        answer, _ = traced(family_engine, clips.turn(Video(clips.scenes(), fps=fps)))
        assert answer.usage.cached_input_tokens == 0


def test_another_segment_threshold_needs_no_encoding(engine, clip):
    traced(engine, clips.turn(clip), segment_threshold=9)
    answer, stages = traced(engine, clips.turn(clip), segment_threshold=0)
    assert "encoding" not in stages
    assert answer.tac.segments == len(answer.times_s)


@under_both_selections
def test_an_overwritten_file_is_never_stale(engine, tmp_path, settled):
    path = clips.write(tmp_path / "clip.avi", clips.scenes(seed=1))
    video, before = Video(path), path.stat()
    traced(engine, clips.turn(video))
    clips.write(path, clips.scenes(seed=2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert path.stat().st_size == before.st_size
    assert "encoding" in traced(engine, clips.turn(video))[1]


def test_a_file_too_young_to_trust_its_timestamps_is_read_again(engine, clip, monkeypatch):
    monkeypatch.setattr(identity, "SETTLED_NS", 10**15)
    traced(engine, clips.turn(clip))
    assert traced(engine, clips.turn(clip))[1] & {"reading", "encoding"} == {"reading"}


def test_frames_edited_in_place_are_never_stale(engine):
    pixels = clips.scenes()
    video = Video(pixels)
    traced(engine, clips.turn(video))
    pixels[3] = 0
    assert "encoding" in traced(engine, clips.turn(video))[1]


@under_both_selections
def test_the_cache_keeps_to_its_limit_and_drops_the_oldest(engine):
    traced(engine, clips.turn(clips.scenes()))
    limit = int(2.5 * engine.cache.nbytes)
    small = with_cache_of(limit, engine)
    for seed in range(5):
        small.chat(clips.turn(clips.scenes(seed=seed)))
        assert 0 < small.cache.nbytes <= limit
    assert small.chat(clips.turn(clips.scenes(seed=4))).usage.cached_input_tokens > 0
    assert small.chat(clips.turn(clips.scenes(seed=0))).usage.cached_input_tokens == 0


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    fields = vars(value).values() if is_dataclass(value) else ()
    return [tensor for field in fields for tensor in tensors_in(field)]


def test_stored_tensors_hold_no_more_memory_than_is_counted(engine, clip):
    engine.ask(clip, "What?")
    tensors = [tensor for value in engine.cache.values() for tensor in tensors_in(value)]
    assert {tensor.ndim for tensor in tensors} >= {2, 5}  # Features, and keys and values.
    assert 0 < sum(t.untyped_storage().nbytes() for t in tensors) <= engine.cache.nbytes


def test_features_outlast_keys_and_values_when_only_they_fit(engine, clip):
    small = with_cache_of(650_000, engine)  # thumbnails take 600,000
    small.ask(clip, "What?")
    assert "encoding" not in traced(small, clips.turn(clip, "Why?"))[1]


@under_both_selections
def test_questions_submitted_together_share_their_video_even_with_no_cache(engine, clip):
    bare = with_cache_of(0, engine)
    other = clips.scenes(seed=3)
    conversations = [clips.turn(v, q) for q in ("A?", "B?", "C?") for v in (clip, other)]
    answers = bare.chat_many(conversations)

    assert [a.usage.cached_input_tokens > 0 for a in answers] == [False] * 2 + [True] * 4
    for answer, messages in zip(answers, conversations, strict=True):
        assert_same_answer(answer, bare.chat(messages))


def test_in_bfloat16_a_cached_question_equals_a_cold_one_exactly(checkpoint, clip):
    engine = SmartSight(checkpoint, device="cpu", dtype="bfloat16", seed=0, max_new_tokens=24)
    cold, again = (engine.ask(clip, "What?") for _ in range(2))
    assert cold.usage.cached_input_tokens == 0
    assert again.usage.cached_input_tokens > 0
    assert_same_answer(again, cold, tol=0)


def test_in_bfloat16_a_later_turn_stays_near_a_cold_one(checkpoint, clip):
    engine = SmartSight(checkpoint, device="cpu", dtype="bfloat16", seed=0, max_new_tokens=1)
    engine.chat(clips.turn(clip))
    messages = [*clips.turn(clip), Message("assistant", "Blocks."), Message("user", "Why?")]
    cached = engine.chat(messages)
    engine.cache.clear()
    cold = engine.chat(messages)

    assert cached.usage.cached_input_tokens > cold.usage.cached_input_tokens == 0
    assert cached.candidates[0].logprobs == pytest.approx(cold.candidates[0].logprobs, abs=0.1)


def encoded_steps(engine, video):
    """The answer, and the time steps that were encoded for it. A CPU reports each of them."""
    seen = []
    answer = engine.ask(video, "What?", on_progress=seen.append)
    return answer, [p.done - 1 for p in seen if p.stage == "encoding" and p.done]


def test_a_second_choice_of_frames_encodes_only_the_steps_that_it_does_not_share(
    family_engine, clip
):
    middle, encoded = encoded_steps(family_engine, Video(clip, start_s=1, end_s=3))
    assert encoded == list(range(len(middle.times_s)))

    whole, encoded = encoded_steps(family_engine, clip)
    assert encoded == [step for step, at in enumerate(whole.times_s) if at not in middle.times_s]
    assert len(encoded) == len(whole.times_s) / 2
    assert_same_answer(whole, with_cache_of(0, family_engine).ask(clip, "What?"))


@pytest.mark.skipif(not is_x86(), reason="int8 needs x86")
@pytest.mark.parametrize(
    ("options", "steps"), [({"quantize": "int8"}, [0, 2]), ({"dtype": "float32"}, [0, 1, 2, 3])]
)
def test_a_grainy_still_is_encoded_once_unless_the_arithmetic_is_exact(checkpoints, options, steps):
    grain = np.random.default_rng(0).integers(0, 4, (4, 64, 64, 3), np.uint8)
    frames = grain + np.array([50, 50, 200, 200], np.uint8)[:, None, None, None]
    engine = SmartSight(checkpoints["smolvlm"], device="cpu", max_new_tokens=1, **options)
    engine.cache.clear()
    assert encoded_steps(engine, frames)[1] == steps
