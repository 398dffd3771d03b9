"""The faster layers against the ones that they replace."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.models import network_of
from smartsight import InputError, SmartSight
from smartsight.runtime.backends import BACKENDS
from smartsight.runtime.backends.cores import map_on_cores
from smartsight.runtime.backends.cpu import CpuBackend
from smartsight.runtime.backends.kernels import language, linear, vision

needs_x86 = pytest.mark.skipif(not linear.can_pack(torch.float32), reason="no FBGEMM")


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_stock_decoder_layers_give_the_same_answer(family_engine, clip, monkeypatch):
    class Unfused(CpuBackend):
        """Engines share a model only if they have the same back end, so this one loads anew."""

    fused_network = network_of(family_engine)
    monkeypatch.setitem(BACKENDS, "cpu", Unfused)
    monkeypatch.setattr(language, "fuse_decoder", lambda *_: None)
    stock = SmartSight(family_engine.model_name, device="cpu", **family_engine.options.model_dump())

    def is_fused(network):
        modules = network.modules()
        return any(isinstance(module, language.FusedDecoderLayer) for module in modules)

    assert is_fused(fused_network)
    assert not is_fused(network_of(stock))
    assert_same_answer(family_engine.ask(clip, "What?"), stock.ask(clip, "What?"))


def test_gelu_equals_torchs():
    x = torch.cat([torch.randn(300_000) * 4, torch.tensor([-1e15, 0, 1e15])])
    wanted = nn.functional.gelu(x, approximate="tanh")
    torch.testing.assert_close(vision.InPlaceGelu(nn.GELU())(x), wanted)


@needs_x86
def test_weights_are_packed_only_if_half_precision_holds_them():
    joined, x = linear.Joined(nn.Linear(32, 16), nn.Linear(32, 8)), torch.randn(3, 2, 32)
    assert linear.pack_half(joined) is joined

    packed = linear.pack_half(joined.bfloat16().float())
    assert isinstance(packed, linear.HalfLinear)
    torch.testing.assert_close(packed(x), joined(x))

    joined.parts[0].weight[0, 0] = 2.0**17
    assert linear.pack_half(joined) is joined


@needs_x86
@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
def test_one_huge_token_does_not_drown_the_others_in_int8():
    layer, x = nn.Linear(64, 32), torch.randn(4, 64)
    x[0, 5] = 3000
    packed = linear.pack_evened_int8(layer)
    torch.testing.assert_close(packed(x)[1:], layer(x)[1:], atol=0.05, rtol=0)
    torch.testing.assert_close(packed(x[1:2]), layer(x[1:2]), atol=0.05, rtol=0)


@needs_x86
def test_int8_stays_near_the_exact_answer(checkpoint, family_engine, clip):
    lossy = SmartSight(checkpoint, device="cpu", quantize="int8", num_frames=8)
    ours, exact = (
        engine.chat(clips.turn(clip), temperature=0, max_new_tokens=1).candidates[0]
        for engine in (lossy, family_engine)
    )
    assert ours.frame_attention != exact.frame_attention
    assert ours.frame_attention == pytest.approx(exact.frame_attention, abs=0.01)


def test_int8_is_refused_where_it_cannot_run(checkpoint):
    with pytest.raises(InputError, match="float32 on an x86 CPU"):
        SmartSight(checkpoint, device="cpu", dtype="bfloat16", quantize="int8")


@needs_x86
@pytest.mark.parametrize("shift", [-9, 0, 9])
def test_int8_products_stay_near_the_exact_ones(shift):
    layer, x = nn.Linear(64, 32), torch.randn(2, 600, 64) + shift
    exact = layer(x)
    assert (linear.pack_int8(layer)(x) - exact).norm() < 0.02 * exact.norm()


def test_work_runs_a_core_each_and_leaves_thread_settings_as_they_were():
    cores, before = torch.get_num_threads(), torch.__config__.parallel_info()
    items = range(2 * cores + 1)
    results = list(map_on_cores(lambda n: (n, torch.get_num_threads()), items))

    assert results == [(n, 1) for n in items[:-1]] + [(items[-1], cores)]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == cores
    assert torch.__config__.parallel_info() == before
