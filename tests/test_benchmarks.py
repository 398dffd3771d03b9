"""The GPU benchmark has to work on the first machine that can run it."""

import pytest

from conftest import ROOT


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import gpu

    return gpu


def test_its_model_has_the_size_of_the_7b_checkpoint(gpu):
    model, _ = gpu.build_7b("meta")
    assert model.num_parameters() == 8_292_166_656


def test_it_runs_to_the_end_on_a_tiny_model(gpu, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gpu.py", "--tiny"])
    gpu.main()
    assert "ms per step of 10" in capsys.readouterr().out.splitlines()[-1]
