"""Assertions that several test files make."""

import numpy as np
import pytest

from helpers.reference import vanishing_point
from smartsight.media.identity import pixels_digest


def assert_matches_reference(answer, reference, *, gamma, ratio, window, early_stop=True, tol=1e-5):
    """Every candidate's attention, vanishing point and entropies, the winner, and the final TAC."""
    assert answer.usage.input_tokens == len(reference.prompt)
    ranking = []
    for index, candidate in enumerate(answer.candidates):
        trace = reference.trace(candidate.token_ids)
        assert candidate.frame_attention == pytest.approx(trace.frames.mean(0), abs=tol)
        assert candidate.logprobs == pytest.approx(trace.logprobs, abs=100 * tol)
        point = vanishing_point(trace, ratio, window)
        assert candidate.vav_token == point
        cut = point if early_stop else None
        frame, segment, segments = reference.entropies(trace.frames[:cut], gamma)
        tac = candidate.tac
        assert (tac.frame, tac.segment) == pytest.approx((frame, segment), abs=10 * tol)
        assert tac.segments == segments
        ranking.append((round(frame + segment, 7), trace.logprobs[:cut].sum()))
        if index == answer.winner:
            whole = sum(reference.entropies(trace.frames, gamma)[:2])
            assert answer.tac.score == pytest.approx(whole, abs=10 * tol)
        elif cut:
            assert len(candidate.token_ids) == cut
    assert ranking[answer.winner] == max(ranking)


def assert_same_answer(got, wanted, tol=1e-4):
    assert [c.token_ids for c in got.candidates] == [c.token_ids for c in wanted.candidates]
    assert (got.winner, got.text) == (wanted.winner, wanted.text)
    for ours, theirs in zip(got.candidates, wanted.candidates, strict=True):
        np.testing.assert_allclose(ours.logprobs, theirs.logprobs, atol=tol)
        np.testing.assert_allclose(ours.frame_attention, theirs.frame_attention, atol=tol / 10)


def digest_of(frames):
    """It is equal for frames with the same pixels and the same times."""
    return pixels_digest(frames.pixels, frames.times_s, frames.span_s, frames.duration_s)


def nearly(value):
    """Equal to JSON whose numbers differ by rounding, as they do when calls share a pass."""
    if isinstance(value, dict):
        return {key: nearly(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value
