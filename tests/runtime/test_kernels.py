"""The faster layers against the ones that they replace."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from helpers.checks import assert_same_answer
from helpers.models import network_of
from smartsight import SmartSight
from smartsight.runtime.backends import BACKENDS, Backend, features
from smartsight.runtime.backends.cores import map_on_cores
from smartsight.runtime.backends.cpu import CpuBackend
from smartsight.runtime.backends.kernels import encoder, language, linear, tiled
from smartsight.runtime.backends.kernels.int8 import Int8Linear

needs_x86 = pytest.mark.skipif(not features.is_x86(), reason="int8 needs x86")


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
    torch.testing.assert_close(encoder.InPlaceGelu()(x), wanted)


@pytest.mark.parametrize(
    ("pack", "error"),
    [
        (linear.Float32Linear, 1e-5),
        (linear.HalfLinear, 1e-5),
        (linear.Bfloat16Linear, 0.01),
        (Int8Linear, 0.02),
    ],
)
@pytest.mark.parametrize("width", [64, 24, 7])
def test_packed_products_stay_near_the_exact_ones(pack, error, width):
    if not linear.works(pack):
        pytest.skip("this CPU lacks the operator")
    joined = linear.Joined(nn.Linear(width, 16), nn.Linear(width, 8)).bfloat16().float()
    x = torch.randn(2, 300, width)
    packed = pack(*linear.weight_and_bias(joined))
    assert (packed(x) - joined(x)).norm() < error * joined(x).norm()


@pytest.mark.parametrize(("value", "fits"), [(0.375, True), (0.1, False), (2.0**17, False)])
def test_half_precision_is_used_only_for_weights_that_it_holds(value, fits):
    assert linear.fits_half(torch.full((2, 2), value)) == fits


def test_an_operator_that_gives_wrong_products_is_not_trusted():
    assert not linear.works(lambda weight, bias: nn.Linear(*reversed(weight.shape)))


@needs_x86
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_one_huge_token_does_not_drown_the_others_in_int8(dtype):
    if dtype == torch.bfloat16 and not features.has_bfloat16():
        pytest.skip("no bfloat16")
    layer, x = nn.Linear(64, 32), torch.randn(4, 64)
    x[0, 5] = 3000
    got = Int8Linear(layer.weight, layer.bias)(x.to(dtype)).float()
    torch.testing.assert_close(got[1:], layer(x)[1:], atol=0.05, rtol=0)


@needs_x86
def test_one_huge_channel_does_not_drown_the_others_in_int8():
    weight, x = torch.randn(32, 64), torch.randn(50, 64)
    x[:, 5] = 100
    weight[:, 5] = 0
    exact = x @ weight.T
    assert (Int8Linear(weight, None)(x) - exact).norm() < 0.15 * exact.norm()


@needs_x86
def test_a_token_of_zeros_gives_the_bias_in_int8():
    layer = nn.Linear(64, 32)
    assert torch.equal(Int8Linear(layer.weight, layer.bias)(torch.zeros(64)), layer.bias)


@needs_x86
def test_int8_passes_on_a_value_that_is_not_a_number():
    x = torch.randn(1, 64)
    x[0, 3] = torch.nan
    assert Int8Linear(torch.randn(32, 64), None)(x).isnan().all()


@pytest.mark.parametrize("tokens", [5, 600])
def test_attention_in_tiles_equals_torchs(tokens):
    query, key, value = torch.randn(3, 2, 3, tokens, 8)
    wanted = nn.functional.scaled_dot_product_attention(query, key, value, scale=0.3)
    torch.testing.assert_close(tiled.attend(query, key, value, 0.3), wanted)


@pytest.mark.parametrize(("queries", "tokens"), [(1, 9), (250, 250), (200, 333)])
def test_causal_attention_in_tiles_equals_the_portable_one(queries, tokens):
    inputs = torch.randn(1, 6, queries, 8), *torch.randn(2, 1, 2, tokens, 8), 0.3
    wanted = Backend(torch.device("cpu"), torch.float32, True).attend_causally(*inputs)
    torch.testing.assert_close(tiled.attend_causally(*inputs), wanted)


def test_work_runs_a_core_each_and_leaves_thread_settings_as_they_were():
    cores, before = torch.get_num_threads(), torch.__config__.parallel_info()
    items = range(2 * cores + 1)
    results = list(map_on_cores(lambda n: (n, torch.get_num_threads()), items))

    assert results == [(n, 1) for n in items[:-1]] + [(items[-1], cores)]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == cores
    assert torch.__config__.parallel_info() == before
