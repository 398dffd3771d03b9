"""Memory, 4 bits, and what real checkpoints and devices do that tiny ones do not."""

import json
import shutil

import pytest
import torch
import transformers as hf

from conftest import ROOT, tiny_engine
from helpers.checks import assert_same_answer
from helpers.models import network_of
from smartsight import InputError, ModelError, OutOfMemoryError, SmartSight
from smartsight.models import capacity
from smartsight.models.families import FAMILIES
from smartsight.runtime.backends import BACKENDS, CpuBackend, choose_device
from smartsight.runtime.backends.kernels import vision
from smartsight_integrations.cli import main

CUDA = torch.device("cuda")
GIB = 2**30


@pytest.fixture
def free(monkeypatch):
    def pretend(count):
        for backend in BACKENDS.values():
            monkeypatch.setattr(backend, "free_bytes", staticmethod(lambda _: int(count)))

    return pretend


@pytest.fixture
def config_of_7b(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import gpu

    return gpu.build_7b("meta")[0].config


def test_a_model_that_is_too_large_is_refused_before_its_weights(config_of_7b, free, tmp_path):
    config_of_7b.save_pretrained(tmp_path)
    free(15 * GIB)
    wanted = r'needs about 16\.9 GB.* 16\.1 GB free. quantize="4bit" needs 7\.4 GB; .*3B'
    with pytest.raises(OutOfMemoryError, match=wanted):
        SmartSight(tmp_path, device="cpu", dtype="float16")


def test_the_recommended_size_is_the_models(config_of_7b):
    size = capacity.size_of(capacity.skeleton_of(config_of_7b))
    assert size == pytest.approx(capacity.RECOMMENDED["Qwen/Qwen2.5-VL-7B-Instruct"], rel=0.01)


@pytest.mark.parametrize(
    ("gib", "ending"),
    [(79, "32B-Instruct"), (15, '7B-Instruct with quantize="4bit"'), (22, "7B-Instruct")],
)
def test_the_best_model_for_a_card(free, gib, ending):
    free(gib * GIB)
    assert capacity.best_that_fits(CUDA, torch.bfloat16).endswith(ending)


@pytest.mark.parametrize(("free_gib", "cache_gib"), [(60, 9), (6, 3)])
def test_the_default_cache_holds_a_video_of_a_vicuna_model(free, free_gib, cache_gib):
    free(free_gib * GIB)
    parts = hf.LlavaNextVideoConfig(), FAMILIES["llava_next_video"], CUDA, torch.float16
    assert capacity.default_cache_bytes(*parts) == cache_gib * GIB


def test_4bit_is_one_option_and_leaves_the_vision_encoder_whole(checkpoint, clip):
    engine = tiny_engine(checkpoint, quantize="4bit")
    network = network_of(engine)
    packed = {m for m in network.modules() if type(m).__name__ == "Linear4bit"}
    assert len(packed & {*network.get_decoder().modules()}) == len(packed) == 3 * 7
    assert engine.ask(clip, "What?").tac
    assert engine.settings.quantize == "4bit"


def test_a_card_that_the_wheel_has_no_kernels_for_is_passed_over(monkeypatch):
    facts = {
        "is_available": True,
        "device_count": 1,
        "get_device_capability": (7, 0),
        "get_device_name": "V100",
        "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
    }
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    assert choose_device(None).type != "cuda"
    with pytest.raises(InputError, match="no kernels for the V100"):
        choose_device("cuda")


def test_an_overflow_in_half_precision_does_not_leave_a_vision_block(checkpoints):
    model = hf.AutoModelForImageTextToText.from_pretrained(checkpoints["qwen"], dtype=torch.half)
    vision.streamline(model)
    last = model.model.visual.blocks[-1]
    last.mlp.register_forward_hook(lambda _, __, out: out.index_fill(1, torch.tensor(0), torch.inf))
    patches = torch.randn(16, 3 * 2 * 14 * 14)
    features = model.get_video_features(patches, torch.tensor([[1, 4, 4]]), return_dict=True)
    assert features.pooler_output[0].isfinite().all()


def test_a_fine_tune_that_names_a_removed_processor_loads(checkpoints, tmp_path, clip):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "r1")
    file = folder / "processor_config.json"
    config = json.loads(file.read_text())
    images = config.pop("image_processor") | {"image_processor_type": "Qwen2_5_VLImageProcessor"}
    file.write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(images))
    wanted = tiny_engine(checkpoints["qwen"]).ask(clip, "What?")
    assert_same_answer(tiny_engine(folder).ask(clip, "What?"), wanted)


def test_a_template_for_text_alone_is_named(checkpoints, tmp_path, clip):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "text")
    (folder / "chat_template.jinja").write_text("{{ '[INST] ' + messages[0]['content'] }}")
    with pytest.raises(ModelError, match="takes text only"):
        tiny_engine(folder).ask(clip, "What?")


def test_the_doctor_passes_a_sound_device_and_fails_a_wrong_one(monkeypatch, capsys):
    assert main(["doctor", "--device", "cpu", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["back end"], report["checks"][1]["same_tokens"]) == ("CpuBackend", 128)
    attend = CpuBackend.attend_causally
    monkeypatch.setattr(CpuBackend, "attend_causally", lambda *given: attend(*given[:-1], 0.1))
    assert main(["doctor", "--device", "cpu"]) == 1
    assert "DIFFERS" in capsys.readouterr().out
