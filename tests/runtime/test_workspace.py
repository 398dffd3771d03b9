"""The decode step, with rows that read different prompts."""

import pytest
import torch

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.models import shared_model_of
from smartsight.runtime.batch import Batch, _Work
from smartsight.runtime.blocks import BlockPool
from smartsight.runtime.sequence import Row
from smartsight.runtime.tree import MOST_ROWS, TokenTree

TOKENS = 6


@pytest.fixture
def separate_runs(family_engine, monkeypatch):
    """The prefix and the greedy candidate of two questions about videos of different lengths."""
    prefixes, load = [], TokenTree.load
    options = {"temperature": 0, "min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    with monkeypatch.context() as patch:
        patch.setattr(TokenTree, "load", lambda tree, p: prefixes.append(p) or load(tree, p))
        answers = [
            family_engine.ask(clips.scenes(), "What happens here, and why?", **options),
            family_engine.ask(clips.scenes((2, 2), seed=1), "Who?", **options),
        ]
    return [(p, answer.candidates[0]) for p, answer in zip(prefixes, answers, strict=True)]


def row_for(prefix, candidate, step):
    position = int(prefix.prompt.positions.max()) + 1 + step
    return Row(candidate.token_ids[step], step, position)


@pytest.mark.parametrize("lag", [0, 2])
def test_rows_of_two_prompts_in_one_step_equal_the_separate_runs(
    family_engine, separate_runs, lag, monkeypatch
):
    """The first lane joins `lag` steps after the second, and goes on after it has ended."""
    decoder = shared_model_of(family_engine).decoder
    monkeypatch.setattr(decoder.backend, "captures_steps", True)
    with torch.inference_mode():
        pool = BlockPool(separate_runs[0][0].states[0], blocks=12, slots=128)
        pool.double()
        batch = Batch(decoder, pool, limit=2)
        for lane, (prefix, _) in enumerate(separate_runs):
            pool.load(prefix, lane)
            batch.join(lane, prefix.states[-1].recurrent)
        for now in range(TOKENS - 1 + lag):
            steps = {n: at for n, at in enumerate([now - lag, now]) if 0 <= at < TOKENS - 1}
            works = [_Work(n, [row_for(*separate_runs[n], at)]) for n, at in steps.items()]
            for lane, ([logits], [shares]) in zip(steps, batch._replay(works), strict=True):
                assert_as_alone(*separate_runs[lane], steps[lane], logits, shares)


def assert_as_alone(prefix, candidate, step, logits, shares):
    logprob = logits.log_softmax(0)[candidate.token_ids[step + 1]]
    assert logprob.item() == pytest.approx(candidate.logprobs[step + 1], abs=1e-4)
    to_video = shares[: len(prefix.attention)].sum()
    assert to_video.item() == pytest.approx(candidate.to_video[step + 1], abs=1e-5)
    assert shares[-1].item() == pytest.approx(candidate.to_text[step + 1], abs=1e-5)


@pytest.mark.parametrize("early_stop", [True, False])
def test_a_tree_gives_the_answer_of_blocks(family_engine, clip, monkeypatch, early_stop):
    options = {"num_candidates": MOST_ROWS, "early_stop": early_stop, "min_new_tokens": 24}
    options |= {"vav_ratio": 1e6, "vav_window": 5}
    in_a_tree = family_engine.ask(clip, "What?", **options)
    monkeypatch.setattr(shared_model_of(family_engine).backend, "attention_dtype", None)
    assert_same_answer(in_a_tree, family_engine.ask(clip, "What?", **options))
