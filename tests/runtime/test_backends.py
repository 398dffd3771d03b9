"""Which back end a device gets, and that they all give the same answers."""

import pytest
import torch

from conftest import tiny_engine
from helpers.checks import assert_same_answer
from helpers.models import shared_model_of
from smartsight import InputError, SmartSight
from smartsight.runtime.backends import BACKENDS, Backend, backend_for, choose_device
from smartsight.runtime.backends.cpu import CpuBackend

CPU = torch.device("cpu")


def test_the_portable_back_end_gives_the_cpus_answer(checkpoint, family_engine, clip, monkeypatch):
    options = {"vav_ratio": 1e6, "vav_window": 3, "min_new_tokens": 24}
    assert type(shared_model_of(family_engine).backend) is CpuBackend
    monkeypatch.setitem(BACKENDS, "cpu", Backend)
    portable = tiny_engine(checkpoint)
    assert type(shared_model_of(portable).backend) is Backend

    got, wanted = (engine.ask(clip, "What?", **options) for engine in (portable, family_engine))
    assert_same_answer(got, wanted)
    assert got.confidence == pytest.approx(wanted.confidence, abs=1e-4)


def test_an_unknown_device_gets_the_portable_back_end():
    backend = backend_for(torch.device("meta"), torch.float32)
    assert type(backend) is Backend
    assert backend.device.type == "meta"


def test_a_back_end_whose_kernel_is_missing_gives_way_to_the_portable_one(monkeypatch):
    class WithoutKernel(CpuBackend):
        def attend(self, *_):
            raise RuntimeError("There is no such kernel.")

    monkeypatch.setitem(BACKENDS, "cpu", WithoutKernel)
    assert type(backend_for(CPU, torch.float32)) is Backend


def test_the_portable_back_end_refuses_to_quantise(checkpoints, monkeypatch):
    monkeypatch.setitem(BACKENDS, "cpu", Backend)
    with pytest.raises(InputError, match="quantize='int8'"):
        SmartSight(checkpoints["qwen"], device="cpu", quantize="int8")


def test_a_mac_gets_its_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(None) == choose_device("mps") == torch.device("mps", 0)


def test_mps_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no such device"):
        choose_device("mps")
