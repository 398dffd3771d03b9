"""Which arithmetic a model gets, by its weights, the options and the CPU."""

import shutil

import pytest
import torch
import transformers

from helpers import clips
from helpers.models import network_of, shared_model_of
from smartsight import InputError, Library, SmartSight
from smartsight.runtime.backends import Rounding, features
from smartsight.runtime.backends.kernels import linear
from smartsight.runtime.backends.kernels.int8 import Int8Linear

needs_x86 = pytest.mark.skipif(not features.is_x86(), reason="int8 needs x86")
needs_bfloat16 = pytest.mark.skipif(not features.has_bfloat16(), reason="no bfloat16")
ROUNDED = {Int8Linear, linear.Bfloat16Linear}


@pytest.fixture
def trained_in_bfloat16(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "model")
    model = transformers.AutoModelForImageTextToText.from_pretrained(checkpoint)
    model.bfloat16().save_pretrained(folder)
    return folder


def layer_kinds(engine):
    return set(map(type, network_of(engine).modules()))


def attention_of(engine, clip):
    options = {"num_frames": 8, "temperature": 0, "min_new_tokens": 2, "max_new_tokens": 2}
    return engine.chat(clips.turn(clip), **options).candidates[0].frame_attention


def test_weights_that_bfloat16_would_change_are_not_rounded(family_engine):
    assert not layer_kinds(family_engine) & ROUNDED


def test_a_dtype_that_is_given_is_kept_beside_the_default(trained_in_bfloat16):
    default = SmartSight(trained_in_bfloat16, device="cpu")
    exact = SmartSight(trained_in_bfloat16, device="cpu", dtype="float32")
    assert network_of(exact) is not network_of(default)
    assert not layer_kinds(exact) & ROUNDED


@needs_bfloat16
def test_bfloat16_stays_near_the_exact_answer(trained_in_bfloat16, clip):
    default = SmartSight(trained_in_bfloat16, device="cpu")
    exact = SmartSight(trained_in_bfloat16, device="cpu", dtype="float32")
    assert layer_kinds(default) & ROUNDED == {linear.Bfloat16Linear}
    assert attention_of(default, clip) == pytest.approx(attention_of(exact, clip), abs=0.01)


def test_a_cpu_without_bfloat16_does_not_emulate_it(trained_in_bfloat16, monkeypatch):
    monkeypatch.setattr(features, "has_bfloat16", lambda: False)
    assert not layer_kinds(SmartSight(trained_in_bfloat16, device="cpu")) & ROUNDED


def test_a_pytorch_without_packed_operators_runs_the_stock_ones(trained_in_bfloat16, monkeypatch):
    exact = SmartSight(trained_in_bfloat16, device="cpu", dtype="float32")
    monkeypatch.setattr(linear, "works", lambda _: False)
    plain = SmartSight(trained_in_bfloat16, device="cpu")
    cuts = clips.scenes((1, 1, 1))  # no frame is a still of another
    assert attention_of(plain, cuts) == pytest.approx(attention_of(exact, cuts), abs=1e-5)


@needs_x86
def test_int8_stays_near_the_exact_answer(checkpoint, family_engine, clip):
    lossy = SmartSight(checkpoint, device="cpu", quantize="int8")
    assert layer_kinds(lossy) & ROUNDED == {Int8Linear}
    assert attention_of(lossy, clip) == pytest.approx(attention_of(family_engine, clip), abs=0.01)


def test_int8_is_refused_where_it_cannot_run(checkpoint):
    with pytest.raises(InputError, match="float32 on an x86 CPU"):
        SmartSight(checkpoint, device="cpu", dtype="bfloat16", quantize="int8")


def test_a_borrowed_model_is_not_copied(checkpoint, clip):
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        checkpoint, dtype=torch.bfloat16
    )
    engine = SmartSight(model, processor=transformers.AutoProcessor.from_pretrained(checkpoint))
    before = attention_of(engine, clip)
    with torch.no_grad():
        model.get_decoder().layers[0].self_attn.q_proj.weight.mul_(50)
    engine.cache.clear()
    assert attention_of(engine, clip) != before


def test_the_default_models_engine_shares_siglip_with_a_library(
    checkpoints, encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr("smartsight.models.shared.rounding_for", lambda *_: Rounding.INT8_ENCODER)
    engine = SmartSight(shutil.copytree(checkpoints["smolvlm"], tmp_path / "model"), device="cpu")
    library = Library(tmp_path / "store", encoder=encoder, device="cpu")
    of_the_engine = shared_model_of(engine).auxiliary.encoder(encoder).result()
    assert library._models.encoder() is of_the_engine
