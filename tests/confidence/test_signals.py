"""Measuring signals, and adding one."""

import math

import pytest

from smartsight import ModelError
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
