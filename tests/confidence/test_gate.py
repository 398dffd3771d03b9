"""Each row of the gate's table."""

import gc
import pickle

import pytest
from scipy.special import logit

from helpers import clips
from helpers.marks import under_both_selections
from smartsight import LowConfidenceError, Message
from smartsight.confidence.gate import REFUSAL
from smartsight.runtime.prefill import Prefix
from smartsight.runtime.state import State


@under_both_selections
def test_thresholds_that_are_just_met_accept(engine, clip):
    plain = engine.ask(clip, "What?")
    gated = engine.ask(clip, "What?", min_confidence=plain.confidence, min_tac=plain.tac.normalized)
    assert plain.accepted is None
    assert gated.accepted is True
    assert gated.text == plain.text


@pytest.mark.parametrize(
    ("missed", "met"), [("min_confidence", "min_tac"), ("min_tac", "min_confidence")]
)
@under_both_selections
def test_one_missed_threshold_raises_with_the_answer(engine, clip, missed, met):
    with pytest.raises(LowConfidenceError, match=f"below {missed}=1") as caught:
        engine.ask(clip, "What?", **{missed: 1, met: 0})
    answer = pickle.loads(pickle.dumps(caught.value)).answer
    assert (answer.accepted, answer.text) == (False, engine.ask(clip, "What?").text)
    assert answer.text not in str(caught.value)


@under_both_selections
def test_abstain_replaces_the_text_and_flag_keeps_it(engine, clip):
    abstained, flagged = (
        engine.ask(clip, "What?", min_confidence=1, on_low_confidence=policy)
        for policy in ("abstain", "flag")
    )
    assert (abstained.accepted, abstained.text) == (False, REFUSAL)
    assert (flagged.accepted, flagged.text) == (False, engine.ask(clip, "What?").text)


@under_both_selections
def test_text_alone_passes_the_gate_unjudged(engine):
    assert engine.chat([Message("user", "Hello.")], min_confidence=1).accepted is None


@under_both_selections
def test_a_video_answer_without_the_gated_score_is_rejected(engine):
    with pytest.raises(LowConfidenceError, match="no normalised TAC"):
        engine.ask(clips.scenes((1,)), "What?", min_tac=0)


def test_attempts_stop_at_the_first_accepted_and_else_keep_the_best(engine, clip):
    options = {"num_frames": 2, "max_attempts": 4, "on_low_confidence": "flag"}
    found = []
    for seed in range(6):
        first = engine.ask(clip, "What?", num_frames=2, seed=seed)
        best = engine.ask(clip, "What?", min_confidence=1, seed=seed, **options)
        assert (best.accepted, best.attempts) == (False, 4)
        assert best.confidence >= first.confidence
        if best.confidence > first.confidence:
            found.append(
                engine.ask(clip, "What?", min_confidence=best.confidence, seed=seed, **options)
            )
            assert (found[-1].accepted, found[-1].text) == (True, best.text)
            assert found[-1].attempts > 1
    assert found
    assert engine.ask(clip, "What?", min_confidence=0, **options).attempts == 1


def test_attempts_look_at_other_frames_and_pool_their_evidence(engine, clip, profile):
    options = profile(claim={"self_check": 1}, settings={"num_frames": 2}) | {"num_frames": 2}
    first = engine.verify(clip, "It moves.", **options)
    pooled = engine.verify(clip, "It moves.", max_attempts=2, min_confidence=1, **options)
    checks = first.answer.signals["self_check"], pooled.answer.signals["self_check"]
    assert checks[0] != checks[1]
    assert first.answer.times_s != pooled.answer.times_s
    assert logit(pooled) == pytest.approx(logit(first) / checks[0] * sum(checks) / 2)
    assert (pooled.answer.accepted, pooled.answer.attempts) == (False, 2)


@pytest.mark.parametrize("greedy", [{"temperature": 0}, {"selection": "auto", "num_candidates": 1}])
def test_with_no_other_frames_greedy_decoding_makes_one_attempt(engine, clip, greedy):
    gate = {"min_confidence": 1, "max_attempts": 3, "on_low_confidence": "flag"}
    assert engine.ask(clip, "What?", **gate, **greedy).attempts == 1


@under_both_selections
def test_rejected_text_never_reaches_a_stream(engine, clip):
    with pytest.raises(LowConfidenceError):
        next(engine.stream(clips.turn(clip), min_confidence=1))
    *pieces, _ = engine.stream(clips.turn(clip), min_confidence=1, on_low_confidence="abstain")
    assert pieces == [REFUSAL]


@under_both_selections
def test_a_kept_error_holds_no_keys_and_values(engine, clip):
    def states():
        return [thing for thing in gc.get_objects() if type(thing) is State]

    gc.collect()
    before = len(states())
    with pytest.raises(LowConfidenceError) as caught:
        engine.ask(clip, "What?", min_confidence=1)
    assert caught.value.__traceback__
    assert not [thing for thing in gc.get_objects() if type(thing) is Prefix]
    engine.cache.clear()
    assert len(states()) <= before


@pytest.fixture
def trim(engine, clip, profile, says):
    """The rivals share the words of the first and last sentences only."""
    says("A cat naps. An owl flies.\nThe cat sits.", *["The cat naps and sits."] * 9)
    options = profile("greedy", word={"agreement": 4}, open={"length": -9})
    options |= {"early_stop": False, "max_new_tokens": 60, "on_low_confidence": "trim"}
    return lambda **more: engine.ask(clip, "What?", **options | more)


def test_trimming_keeps_the_sentences_that_meet_the_threshold(trim):
    answer = trim(min_confidence=0.6)
    assert (answer.text, answer.accepted) == ("A cat naps.\nThe cat sits.", True)
    assert answer.confidence >= 0.6
    assert all(answer.text[span.start : span.end] == span.text for span in answer.spans)


@pytest.mark.parametrize("gate", [{"min_confidence": 0.99}, {"min_confidence": 0.6, "min_tac": 1}])
def test_trimming_abstains_if_what_is_left_does_not_pass(trim, gate):
    answer = trim(**gate)
    assert (answer.text, answer.accepted) == (REFUSAL, False)
