"""Models that the caller has loaded, and the options that reach the hub."""

import json
import shutil

import peft
import pytest
import torch
import transformers as hf

from conftest import tiny_engine
from helpers import clips
from helpers.checks import assert_same_answer
from helpers.reference import Reference
from smartsight import InputError, ModelError, SmartSight, UnsupportedModelError
from smartsight.models import loading

load = hf.AutoModelForImageTextToText.from_pretrained


def with_lora(folder, _):
    torch.manual_seed(0)
    config = peft.LoraConfig(
        target_modules=["q_proj", "v_proj", "down_proj"], init_lora_weights=False
    )
    return peft.get_peft_model(load(folder), config).eval()


def in_four_bits(folder, _):
    # With AVX-512 bfloat16, bitsandbytes needs a layer's inputs to fill its blocks of 64.
    narrow = [
        name
        for name, layer in load(folder).named_modules()
        if isinstance(layer, torch.nn.Linear)
        and (layer.in_features % 64 or layer.out_features % 32)
    ]
    config = hf.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", llm_int8_skip_modules=[*narrow, "lm_head"]
    )
    return load(folder, quantization_config=config, device_map="cpu")


def partly_on_disk(folder, scratch):
    model = load(folder)
    prefix = next(name for name, part in model.named_modules() if part is model.get_decoder())
    places = {
        name.rpartition(".")[0]: "cpu"
        for name in model.state_dict()
        if f"{prefix}.layers.1." not in name
    }
    return load(folder, device_map=places | {f"{prefix}.layers.1": "disk"}, offload_folder=scratch)


def steered_by_a_hook(folder, _):
    model = load(folder)
    model.get_decoder().layers[0].mlp.register_forward_hook(lambda _, __, output: -output)
    return model


@pytest.mark.parametrize("prepare", [with_lora, in_four_bits, partly_on_disk, steered_by_a_hook])
def test_the_engine_follows_the_callers_model_and_leaves_it_working(
    checkpoint, clip, tmp_path, prepare
):
    model = prepare(checkpoint, tmp_path)
    reference = Reference(checkpoint).prepare(clips.turn(clip), 4)
    plain, reference.model = reference.greedy(12), model
    before = reference.greedy(12)
    assert (before == plain) == (prepare is partly_on_disk)

    engine = SmartSight(model, processor=reference.processor, num_frames=4, max_new_tokens=12)
    assert engine.chat(clips.turn(clip)).candidates[0].token_ids[:8] == before[:8]
    assert engine.chat(clips.turn(clip), temperature=0).token_ids == before
    assert reference.greedy(12) == before


def test_lora_equals_its_merged_weights_and_is_another_model(checkpoints, engine, clip):
    model, options = with_lora(checkpoints["qwen"], None), engine.options.model_dump()
    processor = hf.AutoProcessor.from_pretrained(checkpoints["qwen"])
    adapted = SmartSight(model, processor=processor, **options)
    answer = adapted.ask(clip, "What?")
    assert adapted.fingerprint != engine.fingerprint
    with pytest.raises(InputError, match="quantize needs"):
        SmartSight(model, processor=processor, quantize="int8")
    merged = SmartSight(model.merge_and_unload(), processor=processor, **options)
    assert_same_answer(answer, merged.ask(clip, "What?"), tol=1e-3)


def test_prompt_tuning_is_refused(checkpoints):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = peft.get_peft_model(load(checkpoints["qwen"]), config)
    with pytest.raises(UnsupportedModelError, match="adds tokens"):
        SmartSight(model, processor=hf.AutoProcessor.from_pretrained(checkpoints["qwen"]))


def test_revisions_load_offline_from_the_hubs_cache(checkpoints, tmp_path, monkeypatch):
    repository = tmp_path / "models--someone--tiny"
    (repository / "refs").mkdir(parents=True)
    for revision, name, commit in (("main", "qwen", "a" * 40), ("other", "smolvlm", "b" * 40)):
        (repository / "refs" / revision).write_text(commit)
        shutil.copytree(checkpoints[name], repository / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    main, other = (
        SmartSight("someone/tiny", revision=r, local_files_only=True) for r in (None, "other")
    )
    assert main.fingerprint == tiny_engine(checkpoints["qwen"]).fingerprint
    assert other.fingerprint == tiny_engine(checkpoints["smolvlm"]).fingerprint
    with pytest.raises(ModelError, match="someone/else"):
        SmartSight("someone/else", local_files_only=True)


def test_a_token_reaches_every_download_and_is_never_shown(checkpoints, tmp_path, monkeypatch):
    tokens = []
    for source in (loading.AutoConfig, hf.AutoProcessor, loading.AutoModelForImageTextToText):
        real = source.from_pretrained
        spy = lambda *a, real=real, **k: tokens.append(k.get("token")) or real(*a, **k)  # noqa: E731
        monkeypatch.setattr(source, "from_pretrained", spy)
    engine = SmartSight(shutil.copytree(checkpoints["qwen"], tmp_path / "copy"), token="hf_secret")
    assert len(tokens) >= 3
    assert set(tokens) == {"hf_secret"}
    assert "hf_secret" not in repr(vars(engine)) + engine.load_options.model_dump_json()


@pytest.mark.parametrize("trusted", [False, True])
def test_a_checkpoints_own_code_runs_only_when_asked_for(
    checkpoints, tmp_path, monkeypatch, trusted
):
    folder = shutil.copytree(checkpoints["smolvlm"], tmp_path / "copy")
    (folder / "custom.py").write_text(
        f"import transformers\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Model(transformers.SmolVLMForConditionalGeneration): pass\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForImageTextToText": "custom.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules")
    )
    monkeypatch.setattr(hf.AutoModelForImageTextToText, "register", lambda *_, **__: None)
    SmartSight(folder, trust_remote_code=trusted)
    assert (tmp_path / "ran").exists() == trusted


def test_kernels_from_the_hub_do_not_cost_the_fast_path(checkpoints, clip):
    layers = pytest.importorskip("kernels._internals.layer.layer")

    class Unusable(torch.nn.Module):
        def forward(self, hidden):
            raise AssertionError("the hub's kernel ran")

    folder = checkpoints["qwen"]
    model = hf.AutoModelForImageTextToText.from_pretrained(folder)
    norm = model.get_decoder().norm
    layers._replace_forward(norm, Unusable, repo="a repository")
    engine = SmartSight(model, processor=hf.AutoProcessor.from_pretrained(folder), selection="tac")

    assert engine._model().model.is_stock
    assert engine.ask(clip, "What?", max_new_tokens=4).token_ids
    assert "forward" in vars(norm)
