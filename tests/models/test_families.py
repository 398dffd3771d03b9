"""Every family, from a folder through the public API, against the slow reference."""

import json
import re
import shutil

import numpy as np
import pytest
import transformers as hf
from safetensors.torch import load_file, save_file

from conftest import ROOT, tiny_engine
from helpers import clips, more_families, tiny
from helpers.checks import assert_matches_reference, assert_same_answer
from helpers.reference import Reference
from smartsight import (
    Image,
    InputError,
    Message,
    ModelError,
    SmartSight,
    UnsupportedModelError,
    Video,
)
from smartsight.models.families import FAMILIES
from smartsight.pipeline.probes import ModelProbes
from smartsight.runtime.sampling import Sampler

GAMMA, RATIO, WINDOW = 0.05, 3.0, 3
PAPER = {
    "segment_threshold": GAMMA,
    "vav_ratio": RATIO,
    "vav_window": WINDOW,
    "num_candidates": 3,
    "max_new_tokens": 10,
}
# What a user of the stock model would have to supply.
INTERN = {"size": {"height": 48, "width": 48}, **more_families.IMAGENET}
BY_HAND = {
    "internvl": INTERN,
    "internvl3_5": INTERN,
    "video_llava": {"template": FAMILIES["video_llava"].chat_template},
}
PICTURE = Image(clips.scenes((1,), (56, 98), seed=5)[0])


@pytest.fixture(scope="module", params=tiny.FAMILIES | more_families.FAMILIES)
def family(request, checkpoints):
    folder = checkpoints[request.param]
    engine, reference = tiny_engine(folder), Reference(folder)

    def check(messages, frames):
        reference.prepare(messages, frames, **BY_HAND.get(request.param, {}))
        answer = engine.chat(messages, num_frames=frames, **PAPER)
        assert_matches_reference(answer, reference, gamma=GAMMA, ratio=RATIO, window=WINDOW)
        greedy = engine.chat(messages, num_frames=frames, temperature=0, max_new_tokens=10)
        assert greedy.token_ids == reference.greedy(10)
        return answer

    return engine, check


@pytest.mark.parametrize(("frames", "size"), [(4, (112, 112)), (5, (70, 168))], ids=["even", "odd"])
def test_attention_and_greedy_tokens(family, frames, size):
    family[1](clips.turn(clips.scenes(size=size)), frames)


def test_a_second_turn_is_the_same_cached_and_cold(family, clip):
    engine, check = family
    first = [Message("system", "Be brief."), *clips.turn(clip)]
    engine.chat(first, num_frames=4)
    second = [*first, Message("assistant", "It moves."), Message("user", "Why?")]
    cached = check(second, 4)
    engine.cache.clear()
    cold = engine.chat(second, num_frames=4, **PAPER)
    assert cached.usage.cached_input_tokens > cold.usage.cached_input_tokens == 0
    assert_same_answer(cached, cold)


def test_a_second_turn_goes_on_from_the_answers_own_state(family, clip, says):
    engine, check = family
    engine.cache.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sampler, "draw", Sampler.draw)  # so that the script ends with this block
        says("It moves.")
        first = engine.ask(clip, "What?", num_frames=4, num_candidates=2)
    second = [*clips.turn(clip, "What?"), Message("assistant", first.text), Message("user", "Why?")]
    assert check(second, 4).usage.cached_input_tokens >= first.usage.input_tokens


def test_side_questions_in_one_batch_equal_those_alone(family, clip, monkeypatch):
    monkeypatch.setattr(ModelProbes, "match", lambda _, texts, are_words: [0.0] * len(texts))
    engine, options = family[0], {"choices": ["a dog", "the sea", "x"], "all_signals": True}
    together = engine.ask(clip, "It has", num_frames=4, selection="auto", **options)
    claims = [f"It has {choice}" for choice in options["choices"]]
    alone = [engine.verify(clip, claim, num_frames=4).answer.signals for claim in claims]
    checks = [each.signals["self_check"] for each in together.alternatives]
    assert checks == pytest.approx([signals["self_check"] for signals in alone], abs=1e-3)


def test_json_fits_its_schema(family, clip):
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    answer = family[0].ask(clip, "Tag.", response_schema=schema, num_frames=2, num_candidates=2)
    assert json.loads(answer.text)["a"] in (1, 2)


def test_several_videos(family):
    videos = [Video(clips.scenes(seed=seed)) for seed in (1, 2)]
    answer = family[1]([Message("user", [videos[0], "and", videos[1], "differ how?"])], 4)
    assert len(answer.times_s) // 2 in answer.segment_starts


def test_an_image_beside_a_video_has_no_part_in_tac(family, clip):
    engine, check = family
    parts = [Video(clip), "or", PICTURE, "?"]
    if "smolvlm" in engine.model_name:  # the reference can only put its images first
        parts = [PICTURE, "or", Video(clip), "?"]
    answer = check([Message("user", parts)], 4)
    assert answer.times_s == engine.ask(clip, "?", num_frames=4).times_s


def test_an_image_alone_has_no_scores(family):
    answer = family[0].chat([Message("user", [PICTURE, "What?"])], min_confidence=1)
    assert (answer.confidence, answer.accepted) == (None, None)


def test_the_defaults_work_with_one_frame_and_with_many(family):
    engine = SmartSight(family[0].model_name, max_new_tokens=4)
    assert len(engine.ask(clips.scenes((1,)), "What?").times_s) == 1
    assert 0 < engine.verify(clips.scenes((40,)), "It moves.") < 1


def test_a_long_prompt_is_refused_with_the_frames_that_fit(family):
    engine, video, stages = family[0], clips.scenes((60,)), set()
    sizes = [
        engine.ask(video, "", num_frames=n, max_new_tokens=1).usage.input_tokens for n in (2, 60)
    ]
    question = "x" * (engine.context_tokens - sum(sizes) // 2)
    engine.cache.clear()
    with pytest.raises(InputError, match=r"num_frames=(\d+) would fit") as caught:
        engine.ask(video, question, num_frames=60, on_progress=lambda p: stages.add(p.stage))
    assert stages == {"reading"}
    frames = int(re.search(r"=(\d+) would", str(caught.value))[1])
    answer = engine.ask(video, question, num_frames=frames, temperature=0, max_new_tokens=1)
    assert 10 < frames < 32
    assert answer.usage.input_tokens < engine.context_tokens


@pytest.mark.parametrize("name", ["qwen2", "qwen", "qwen3"])
def test_qwen_frames_are_at_most_the_papers_size(checkpoints, name):
    engine, video = (
        SmartSight(checkpoints[name], max_new_tokens=1),
        np.zeros((4, 720, 1280, 3), np.uint8),
    )
    tokens = engine.ask(video, "", temperature=0).usage.input_tokens
    patch = 32 if name == "qwen3" else 28
    assert 0.85 < tokens / (2 * (392 / patch) ** 2) < 1.2


def test_video_llava_gets_its_authors_prompt(checkpoints):
    messages = [
        *clips.turn(clips.scenes(), "Why?"),
        Message("assistant", "So."),
        Message("user", "And?"),
    ]
    text = (
        Reference(checkpoints["video_llava"])
        .prepare(messages, 2, **BY_HAND["video_llava"])
        .prompt_text
    )
    assert text == "USER: <video>\nWhy? ASSISTANT: So.</s>USER: And? ASSISTANT:"


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("qwen", {"layer_types": ["sliding_attention"] * 3}, "sliding_attention"),
        ("video_llava", {"sliding_window": 64}, "a sliding window"),
        ("video_llava", {"model_type": "gemma2"}, "a gemma2 language model"),
    ],
)
def test_inexact_language_models_are_refused_from_the_config(
    checkpoints, tmp_path, name, change, cause
):
    config = json.loads((checkpoints[name] / "config.json").read_text())
    config["text_config"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UnsupportedModelError, match=cause):
        SmartSight(tmp_path)


@pytest.mark.parametrize("model_type", ["qwen4", "llama", "internvl_chat"])
def test_other_architectures_are_refused_with_what_is_supported(tmp_path, model_type):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(UnsupportedModelError, match=rf"{model_type} model.*SmolVLM2.*InternVL3"):
        SmartSight(tmp_path)


def test_missing_weights_are_not_made_up(checkpoints, tmp_path):
    file = shutil.copytree(checkpoints["qwen"], tmp_path / "copy") / "model.safetensors"
    weights = {n: w for n, w in load_file(file).items() if "layers.1.mlp.up_proj" not in n}
    save_file(weights, tmp_path / "fewer", {"format": "pt"})
    (tmp_path / "fewer").replace(file)
    with pytest.raises(ModelError, match="lacks 1 of its weights"):
        SmartSight(tmp_path / "copy")


def test_a_checkpoints_stop_tokens_and_strings_apply_and_its_top_k_does_not(
    checkpoints, tmp_path, clip, says
):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "copy")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    ends = [tokenizer.eos_token_id, *tokenizer.encode("!")]
    hf.GenerationConfig(
        eos_token_id=ends, stop_strings=["##"], do_sample=True, top_k=1
    ).save_pretrained(folder)
    engine = tiny_engine(folder)
    assert len({c.token_ids for c in engine.ask(clip, "What?").candidates}) > 5
    says("one! more", "two## more")
    assert [c.text for c in engine.ask(clip, "What?", num_candidates=2).candidates] == [
        "one",
        "two",
    ]


def test_the_documented_family_entry_works(checkpoints, clip, monkeypatch):
    wanted = tiny_engine(checkpoints["video_llava"]).ask(clip, "What?")
    monkeypatch.delitem(FAMILIES, "video_llava")
    model = hf.AutoModelForImageTextToText.from_pretrained(checkpoints["video_llava"])
    processor = hf.AutoProcessor.from_pretrained(checkpoints["video_llava"])
    processor.chat_template = BY_HAND["video_llava"]["template"]
    with pytest.raises(UnsupportedModelError):
        SmartSight(model, processor=processor)
    [code] = re.findall(
        r"```py\n(from smartsight import Family.*?)```",
        (ROOT / "docs/contributing.md").read_text(),
        re.S,
    )
    exec(code, {})
    engine = SmartSight(model, processor=processor, max_new_tokens=24, seed=0, selection="tac")
    assert_same_answer(engine.ask(clip, "What?"), wanted)
    with pytest.raises(InputError, match="no images"):
        engine.chat([Message("user", [PICTURE, "What?"])])


def test_a_template_that_shows_one_system_message_loses_none(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "copy")
    only_first = "message in messages if message.role != 'system' or message is sameas messages[0]"
    (folder / "chat_template.jinja").write_text(
        tiny.QWEN_TEMPLATE.replace("message in messages", only_first)
    )
    engine, rule, user = SmartSight(folder), Message("system", "Be brief."), Message("user", "Hi.")
    assert engine.count_tokens([rule, rule, user]) - engine.count_tokens([rule, user]) == len(
        "\n\nBe brief."
    )
    with pytest.raises(InputError, match="drops a system message"):
        engine.chat([user, rule, user])
