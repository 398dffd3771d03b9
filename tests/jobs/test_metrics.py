"""The statistics behind `eval` and `calibrate`, on numbers with known answers."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import mannwhitneyu

from smartsight.confidence.fit import Example, binary, fit_formula
from smartsight.jobs.evaluation import metrics


def test_auroc_counts_ties_as_half():
    rng = np.random.default_rng(0)
    scores, truths = rng.integers(5, size=60).astype(float), rng.integers(2, size=60)
    true, false = scores[truths == 1], scores[truths == 0]
    wanted = mannwhitneyu(true, false).statistic / (len(true) * len(false))
    assert metrics.auroc(scores, truths) == pytest.approx(wanted)
    assert np.isnan(metrics.auroc(scores, truths * 0))


def test_calibration_error_uses_four_bins_of_equal_count():
    confidences = np.array([0.9, 0.9, 0.1, 0.1, 0.5, 0.5, 0.6, 0.8])
    truths = np.array([1, 1, 0, 0, 1, 0, 0, 0])
    assert metrics.calibration_error(confidences, truths) == pytest.approx(
        (0.1 + 0 + 0.7 + 0.1) / 4
    )


def test_coverage_never_splits_a_tie():
    confidences, truths = np.array([0.9, 0.5, 0.5, 0.1]), np.array([1, 1, 0, 0])
    assert metrics.accuracy_at(0.25)(confidences, truths) == 1
    assert metrics.accuracy_at(0.5)(confidences, truths) == pytest.approx(2 / 3)


def test_a_suggested_threshold_holds_on_new_data():
    rng = np.random.default_rng(0)
    confidences = rng.uniform(size=3000)
    threshold, share = metrics.threshold_for(confidences, rng.uniform(size=3000) < confidences, 0.1)
    assert 0.8 <= threshold < 0.86  # above t, the error rate is (1 - t) / 2
    assert share == pytest.approx(1 - threshold, abs=0.02)
    assert metrics.threshold_for(np.array([0.9, 0.8]), np.ones(2), 0.1) is None


def test_repeats_of_a_clip_do_not_narrow_its_interval():
    values = np.random.default_rng(0).normal(size=50)
    clips = [str(n) for n in range(50)]
    once = metrics.estimate(np.mean, clips, values)
    assert once.error == pytest.approx(values.std() / 50**0.5, rel=0.1)
    assert metrics.estimate(np.mean, clips * 4, np.tile(values, 4)) == pytest.approx(once)


def test_a_fit_finds_the_true_weights_and_leaves_out_the_rest():
    rng = np.random.default_rng(0)
    examples = []
    for check, length, noise, backwards in rng.normal(size=(2000, 4)):
        signals = {
            "self_check": 3 * check + 5,
            "length": length,
            "tac": noise,
            "agreement": backwards,
        }
        examples.append(binary(signals, rng.uniform() < expit(1 + check - length - backwards / 3)))
    formula = fit_formula(examples)
    weights = {name: term.weight for name, term in formula.terms.items()}
    assert weights == pytest.approx({"self_check": 1 / 3, "length": -1}, rel=0.15)
    assert formula.chance({}) == pytest.approx(expit(1), abs=0.04)


def test_a_fit_takes_any_number_of_choices():
    rng = np.random.default_rng(0)
    examples = []
    for count in rng.integers(2, 7, size=1000):
        matches = rng.normal(size=count)
        truth = rng.choice(count, p=softmax(2 * matches))
        examples.append(Example([{"image_text": match} for match in matches], truth))
    assert fit_formula(examples).terms["image_text"].weight == pytest.approx(2, rel=0.1)
