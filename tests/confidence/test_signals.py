"""Measuring signals, and adding one."""

import math

import pytest
from scipy.special import expit

from helpers.models import shared_model_of
from smartsight import InputError, ModelError, Profile, Signal, register_signal
from smartsight.confidence.signals import SIGNALS
from smartsight.pipeline.probes import ModelProbes


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_score_that_is_not_finite_is_an_error(engine, clip, profile, monkeypatch, value):
    monkeypatch.setattr(ModelProbes, "yes_margin", lambda *_: value)
    with pytest.raises(ModelError, match="self_check"):
        engine.verify(clip, "A ball rolls.", min_confidence=0)
    with pytest.raises(ModelError, match="self_check"):
        engine.ask(
            clip,
            "What?",
            choices=["a ball", "a dog"],
            min_confidence=0,
            **profile(choice={"self_check": 1}),
        )


@pytest.fixture
def weakest_token():
    @register_signal
    class WeakestToken(Signal):
        name = "weakest_token"
        title = "Its least likely token"
        kinds = ("open",)

        def measure(self, subject, probes):
            return min(subject.logprobs)

    yield WeakestToken
    SIGNALS.pop(WeakestToken.name, None)


def test_a_registered_signal_appears_in_answers_of_its_kind(engine, clip, says, weakest_token):
    says("A red cat naps.")
    answer = engine.ask(clip, "What?")
    logprobs = answer.candidates[answer.winner].logprobs
    assert answer.signals["weakest_token"] in logprobs
    assert answer.signals["weakest_token"] <= min(logprobs[:-1])  # The last is the stop token's.
    assert "weakest_token" not in engine.verify(clip, "It moves.").answer.signals


def test_a_profile_can_weight_a_registered_signal(engine, clip, says, profile, weakest_token):
    says("A red cat naps.")
    answer = engine.ask(clip, "What?", **profile("greedy", open={"weakest_token": 0.1}))
    push = 0.1 * answer.signals["weakest_token"]
    assert answer.drivers == {"weakest_token": pytest.approx(push)}
    assert answer.confidence == pytest.approx(expit(push))
    assert weakest_token.title in answer.to_html()


def test_a_costly_signal_is_measured_only_on_request(engine, clip, says, profile, weakest_token):
    says("A red cat naps.")
    weakest_token.costly_kinds = ("open",)
    unwanted, wanted = profile("greedy"), profile("greedy", open={"weakest_token": 1})
    assert "weakest_token" not in engine.ask(clip, "What?", **unwanted).signals
    assert "weakest_token" in engine.ask(clip, "What?", **wanted).signals


def test_a_profile_with_a_signal_that_is_not_registered_is_refused(profile, weakest_token):
    path = profile(open={"weakest_token": 1})["calibration"]
    del SIGNALS["weakest_token"]
    with pytest.raises(InputError, match="no signal named 'weakest_token'"):
        Profile.load(path)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"name": "self_check"}, "already named"),
        ({"name": None}, "needs a name"),
        ({"kinds": ("yesno",)}, "kinds of"),
        ({"kinds": "open"}, "kinds of"),
    ],
)
def test_a_bad_signal_is_not_registered(wrong, cause):
    before = dict(SIGNALS)
    fields = {"name": "toy", "title": "A toy", "kinds": ("open",)} | wrong
    with pytest.raises(InputError, match=cause):
        register_signal(type("Toy", (Signal,), fields))
    assert before == SIGNALS


def test_a_signal_can_be_registered_again(weakest_token):
    first = SIGNALS["weakest_token"]
    register_signal(weakest_token)
    assert SIGNALS["weakest_token"] is not first


@pytest.mark.parametrize("tokens_at_once", [768, 130, 16])
def test_choices_that_are_checked_together_get_their_separate_margins(
    family_engine, clip, monkeypatch, tokens_at_once
):
    monkeypatch.setattr(shared_model_of(family_engine).backend, "prefill_tokens", tokens_at_once)
    margins, check = [], ModelProbes.check

    def together_and_apart(probes, statements):
        margins.append(check(probes, statements))
        margins.append([probes.yes_margin(probes.prefill_check(s).logits[0]) for s in statements])
        return margins[0]

    monkeypatch.setattr(ModelProbes, "check", together_and_apart)
    monkeypatch.setattr(ModelProbes, "match", lambda _, texts, **__: [0.0] * len(texts))
    choices = ["a cat", "two large dogs", "rain"]
    family_engine.ask(clip, "What is shown?", choices=choices, all_signals=True)
    together, apart = margins
    assert len(set(apart)) == len(choices)
    assert together == pytest.approx(apart, abs=1e-4)
