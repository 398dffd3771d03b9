"""VCD, TCD and DINO-HEAL, against the stock model."""

import json

import numpy as np
import pytest
import torch
import transformers as hf

from conftest import tiny_engine
from helpers import clips
from smartsight import Video
from smartsight.jobs.evaluation import rivals, saliency
from smartsight_integrations.cli import main

TOKENS = 8


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("dino")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    hf.Dinov2Model(hf.Dinov2Config(**sizes, initializer_range=0.1)).save_pretrained(folder)
    hf.BitImageProcessor().save_pretrained(folder)
    return str(folder)


def answer(engine, method, messages, dino=""):
    options = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    return rivals.answer_by(method, engine._call(messages, options), dino)


@torch.no_grad()
def slow_contrast(reference, full, weaker):
    """The equations as they are printed, on the stock model's own cache."""
    model, tokens = reference.model, []
    processor = hf.RepetitionPenaltyLogitsProcessor(
        model.generation_config.repetition_penalty or 1.0
    )

    def logits(inputs):
        def force(token_ids, scores):
            step = token_ids.shape[1] - inputs["input_ids"].shape[1]
            if step < len(tokens):
                scores = torch.full_like(scores, -torch.inf).index_fill(
                    1, torch.tensor(tokens[step]), 0
                )
            return scores

        asked = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
        count = len(tokens) + 1
        return model.generate(
            **inputs, **asked, max_new_tokens=count, logits_processor=[force]
        ).logits[-1]

    for _ in range(TOKENS):
        own = logits(full)
        scores = 2 * own - logits(weaker)
        scores[own.softmax(1) < 0.1 * own.softmax(1).max()] = -torch.inf
        scores = processor(torch.tensor([[*full["input_ids"][0], *tokens]]), scores)
        scores[0, model.generation_config.eos_token_id] = -torch.inf
        tokens.append(int(scores.argmax()))
    text = reference.processor.tokenizer.decode(tokens, skip_special_tokens=True)
    return text.rstrip("\ufffd").strip()  # the engine leaves out a character that was cut off


def test_tcd_contrasts_with_a_quarter_of_the_frames(family_engine, reference, clip):
    frames = Video(clip).sample(8)
    few = type(frames)(frames.pixels[2::4], frames.times_s[2::4], frames.span_s, frames.duration_s)
    full, weaker = (reference.prepare(clips.turn(each), 8).inputs for each in (frames, few))
    assert answer(family_engine, "TCD", clips.turn(clip)) == slow_contrast(reference, full, weaker)


def test_vcd_contrasts_with_noisy_pixels(family_engine, reference, clip):
    full = dict(reference.prepare(clips.turn(clip), 8).inputs)
    [name] = (name for name in full if name.startswith("pixel_values"))
    weaker = full | {name: rivals.diffused(full[name], torch.Generator().manual_seed(0))}
    assert answer(family_engine, "VCD", clips.turn(clip)) == slow_contrast(reference, full, weaker)


def test_the_noise_keeps_the_variance_and_most_of_the_signal():
    pixels = torch.randn(100_000, generator=torch.Generator().manual_seed(1))
    noisy = rivals.diffused(pixels, torch.Generator().manual_seed(0))
    assert float(noisy.std()) == pytest.approx(1, abs=0.01)
    assert np.corrcoef(pixels, noisy)[0, 1] == pytest.approx(0.86, abs=0.01)


def test_dino_heal_is_greedy_decoding_only_where_nothing_stands_out(
    checkpoints, clip, dino, monkeypatch
):
    engine = tiny_engine(checkpoints["smolvlm"])
    messages = clips.turn(clip)
    healed = answer(engine, "DINO-HEAL", messages, dino)
    lengths = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    greedy = engine.chat(messages, temperature=0, **lengths).text
    monkeypatch.setattr(rivals, "saliency_of", lambda _, shape, __: torch.zeros(shape))
    assert answer(engine, "DINO-HEAL", messages) == greedy != healed


def test_saliency_has_the_video_models_shape(dino):
    scores = saliency.saliency_of(clips.scenes((3,)), (2, 3, 5), dino)
    assert scores.shape == (2, 15)
    assert scores.std(1).tolist() == pytest.approx([1, 1], abs=0.01)


def test_eval_reports_them_and_the_scaling_in_n(engine, clip, dino, tmp_path):
    row = {"video": str(clip), "question": "Is it red?", "answer": "yes", "max_new_tokens": 4}
    (labels := tmp_path / "labels.jsonl").write_text(json.dumps(row))
    command = [
        "eval",
        str(labels),
        "--out",
        str(tmp_path),
        "--model",
        engine.model_name,
        "--rivals",
    ]
    assert main([*command, "--no-compare"]) == 1
    assert main([*command, "--saliency-model", dino, "--num-frames", "4"]) == 0
    [figures] = json.loads((tmp_path / "report.json").read_text()).values()
    assert figures["methods"].keys() >= {*rivals.METHODS, "TAC, early stop, N=5"}
