"""The pure functions, on cases worked out by hand and on generated ones."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smartsight.scoring import (
    Motion,
    best_candidate,
    measure_motion,
    segment_starts,
    tac_score,
    vanishing_point,
)


def test_even_attention_over_even_segments_scores_the_maximum():
    tac = tac_score(np.full(8, 0.01), [0, 4])
    assert (tac.frame, tac.segment, tac.normalized) == pytest.approx((math.log(8), math.log(2), 1))


def test_attention_on_one_frame_scores_zero():
    assert tac_score(np.array([0.0, 0.3, 0.0]), [0, 2]).score == 0


def test_one_frame_has_no_normalized_score():
    assert tac_score(np.array([0.3]), [0]).normalized is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(1e-9, 1), st.booleans()), min_size=2), st.floats(1e-3, 1e3))
def test_tac_is_bounded_and_ignores_scale(steps, scale):
    attention = np.array([weight for weight, _ in steps])
    starts = [t for t, (_, cut) in enumerate(steps) if cut or t == 0]
    tac = tac_score(attention, starts)

    assert 0 <= tac.segment <= tac.frame + 1e-12 <= math.log(len(steps)) + 1e-9
    assert tac_score(attention * scale, starts).score == pytest.approx(tac.score)


def test_the_highest_score_wins_and_probability_only_breaks_ties():
    assert best_candidate([1.0, 2.0, 2.0], [-0.1, -9.0, -5.0]) == 2


@pytest.mark.parametrize(
    ("visual", "point"),
    [([0, 1, 1, 1, 1], 4), ([0, 1, 1, 5, 1, 1, 1], 7), ([0, 1, 1], None), ([0, 2, 2, 2], None)],
)
def test_the_vanishing_point_ends_the_first_full_window(visual, point):
    text = [0] + [1] * (len(visual) - 1)
    assert vanishing_point(visual, text, ratio=2, window=3) == point


def test_a_patch_that_moves_costs_its_displacement_not_its_looks():
    before = np.eye(4, dtype=np.float32)
    motion = measure_motion(np.stack([before, before[[1, 0, 2, 3]]]), (1, 4))
    assert motion.distances == pytest.approx([2 * 0.25 / 4])
    assert motion.spread == pytest.approx(0.75)


def test_each_video_begins_a_segment():
    videos = [Motion(np.array([0.1, 0.9]), 1), Motion(np.array([]), 1), Motion(np.array([0.5]), 1)]
    assert segment_starts(videos, 0.5) == [0, 2, 3, 4]


@pytest.mark.parametrize("shared_direction", [0, 1, 4])
def test_default_gamma_holds_however_alike_a_models_embeddings_are(shared_direction):
    rng = np.random.default_rng(0)
    shots = rng.normal(size=(3, 16, 64)) + shared_direction * rng.normal(size=64)

    def starts(order):
        patches = shots[order] + rng.normal(0, 0.1, (len(order), 16, 64))
        return segment_starts([measure_motion(patches.astype(np.float32), (4, 4))])

    assert starts([0] * 6) == [0]
    assert starts([0, 0, 1, 1, 1, 2]) == [0, 2, 5]
    assert starts([0, 1, 2]) == [0, 1, 2]


def test_identical_featureless_frames_are_one_segment():
    assert segment_starts([measure_motion(np.full((4, 4, 7), 0.3, np.float32), (2, 2))]) == [0]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-9, 1), min_size=2), st.integers(1, 50), st.randoms())
def test_tac_ignores_order_within_a_segment_and_the_order_of_segments(weights, cut, random):
    first, second = weights[: (cut := 1 + cut % (len(weights) - 1))], weights[cut:]
    tac = tac_score(np.array(weights), [0, cut])
    random.shuffle(first)
    assert tac_score(np.array(second + first), [0, len(second)]).score == pytest.approx(tac.score)
    assert 0 <= tac.normalized <= 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.floats(0, 2), max_size=9), min_size=1, max_size=4), st.floats(0, 2))
def test_segments_partition_time_and_a_higher_gamma_only_joins_them(videos, gamma):
    motions = [Motion(np.array(distances), 1) for distances in videos]
    starts, edges = segment_starts(motions, gamma), np.cumsum([0, *(len(v) + 1 for v in videos)])
    assert starts == sorted(set(starts))
    assert set(edges[:-1]) <= set(segment_starts(motions, gamma + 0.5)) <= set(starts)
    assert set(starts) <= set(range(edges[-1]))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1), st.integers(1, 4))
def test_later_tokens_never_move_the_vanishing_point(rows, window):
    visual, text = zip(*rows, strict=True)
    point = vanishing_point(visual, text, 1.2, window)
    assert point is None or window <= point <= len(rows)
    assert vanishing_point(visual[:point], text[:point], 1.2, window) == point
