"""The engine against the slow reference, on tiny random models of each family."""

import numpy as np
import pytest
import torch

from helpers import clips
from helpers.checks import assert_matches_reference, assert_same_answer
from smartsight import Message, SmartSight, Video


def conversations():
    video = Video(clips.scenes(), fps=1.5)
    return {
        "one turn": clips.turn(video),
        "odd frames, upright": clips.turn(Video(clips.scenes((2, 3), (140, 56)), fps=0.7)),
        "a range": clips.turn(Video(clips.scenes((9, 9, 9)), fps=2, start_s=2.5, end_s=11)),
        "system, question first, second turn": [
            Message("system", "Be brief."),
            Message("user", ["Look: ", video]),
            Message("assistant", "Blocks."),
            Message("user", "And then?"),
        ],
    }


def settings_that_bite(reference):
    """A gamma that cuts some steps, and a ratio that candidates cross at different tokens."""
    trace = reference.trace(reference.greedy(24))
    finite = sorted(d for d in reference.distances if np.isfinite(d))
    return {
        "gamma": (finite[0] + finite[-1]) / 2,
        "ratio": 1.01 * float(np.median(trace.frames.sum(1)[1:] / trace.text[1:])),
        "window": 3,
    }


def as_options(settings):
    names = {"gamma": "segment_threshold", "ratio": "vav_ratio", "window": "vav_window"}
    return {names[name]: value for name, value in settings.items()} | {"selection": "tac"}


@pytest.mark.parametrize("early_stop", [True, False])
@pytest.mark.parametrize("name", conversations())
def test_scores_and_winner_follow_the_equations(family_engine, reference, name, early_stop):
    messages = conversations()[name]
    settings = settings_that_bite(reference.prepare(messages, 8))
    answer = family_engine.chat(messages, early_stop=early_stop, **as_options(settings))

    assert len(answer.candidates) == 10
    assert len({c.vav_token for c in answer.candidates} - {None}) > 1
    assert 1 < answer.tac.segments < len(answer.times_s)
    assert_matches_reference(answer, reference, early_stop=early_stop, **settings)


def test_two_videos_of_different_sizes(family_engine, reference):
    first, second = clips.scenes((2, 2)), clips.scenes((1, 3), (56, 56), seed=1)
    messages = [Message("user", [Video(first), "and", Video(second), "Compare them."])]
    settings = settings_that_bite(reference.prepare(messages, 8)) | {"gamma": 9.0}
    answer = family_engine.chat(messages, **as_options(settings))

    assert answer.segment_starts == (0, len(answer.times_s) // 2)
    assert_matches_reference(answer, reference, **settings)


@pytest.mark.parametrize("name", [*conversations(), "text only"])
def test_greedy_tokens_equal_generate(family_engine, reference, name):
    messages = conversations().get(name, [Message("user", "Hello there.")])
    answer = family_engine.chat(messages, temperature=0, max_new_tokens=40)

    assert answer.token_ids == reference.prepare(messages, 8).greedy(40)
    assert len(answer.candidates) == 1
    assert (answer.tac is None) == (name == "text only")


def test_a_prompt_longer_than_one_prefill_call(family_engine, reference):
    messages = [Message("user", ["word " * 140, Video(clips.scenes()), "more " * 200])]
    settings = settings_that_bite(reference.prepare(messages, 8))
    answer = family_engine.chat(messages, num_candidates=2, **as_options(settings))
    assert_matches_reference(answer, reference, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_a_resumed_winner_equals_the_same_candidate_run_through(family_engine, reference, seed):
    messages = conversations()["one turn"]
    options = as_options(settings_that_bite(reference.prepare(messages, 8)))
    options |= {"seed": seed, "max_new_tokens": 50, "min_new_tokens": 50}
    paused = family_engine.chat(messages, **options)
    straight = family_engine.chat(messages, early_stop=False, **options)

    assert paused.vav_token < 50
    ours, theirs = paused.candidates[paused.winner], straight.candidates[paused.winner]
    assert ours.token_ids == theirs.token_ids
    assert ours.frame_attention == pytest.approx(theirs.frame_attention, abs=1e-6)


def test_candidates_that_share_a_start_then_part(family_engine, reference):
    messages = conversations()["one turn"]
    settings = settings_that_bite(reference.prepare(messages, 8))
    answer = family_engine.chat(messages, temperature=0.08, **as_options(settings))

    assert len({c.token_ids[:2] for c in answer.candidates}) < len(
        {c.token_ids for c in answer.candidates}
    )
    assert_matches_reference(answer, reference, **settings)


def test_a_seed_repeats_its_answer_and_no_seed_draws_a_new_one(family_engine, clip):
    state = torch.get_rng_state()
    first, second = (family_engine.ask(clip, "What?", seed=None) for _ in range(2))

    assert first.seed != second.seed
    assert first.candidates != second.candidates
    assert_same_answer(family_engine.ask(clip, "What?", seed=first.seed), first, tol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_one_token_answers_tie_and_the_more_probable_wins(family_engine, clip):
    answer = family_engine.ask(clip, "What?", max_new_tokens=1, selection="tac")

    assert len({c.tac.score for c in answer.candidates}) == 1
    assert len({c.token_ids for c in answer.candidates}) > 1
    assert answer.candidates[answer.winner].logprobs == max(c.logprobs for c in answer.candidates)


def test_tokens_are_drawn_from_the_tempered_distribution(checkpoints, clip):
    engine = SmartSight(
        checkpoints["smolvlm"], selection="tac", max_new_tokens=1, num_candidates=256
    )
    drawn = [
        (candidate.token_ids[0], candidate.logprobs[0])
        for seed in range(12)
        for candidate in engine.ask(clip, "What?", seed=seed, temperature=0.5).candidates
    ]
    tokens = np.array([token for token, _ in drawn])
    weights = {token: np.exp(logprob / 0.5) for token, logprob in drawn}
    for token in sorted(weights, key=weights.get)[-5:]:
        expected = weights[token] / sum(weights.values())
        assert (tokens == token).mean() == pytest.approx(expected, abs=4 * (expected / 3072) ** 0.5)
