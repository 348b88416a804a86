from functools import partial

import numpy as np
import pytest
from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.stats.distances import Identity
from agreegate.stats.intervals import (
    UncorrectedConfidence,
    compute_difference_interval,
    compute_interval,
    compute_tail_probability,
)
from agreegate.stats.kappas import compute_kappa
from agreegate.stats.samples import WeightedSample
from pytest import approx
from scipy.stats import norm

from benchmarks.coverage import ALPHA, NOMINAL, NORMAL, compute_true_value, make_group_sizes, measure_error_percentages
from benchmarks.coverage_models import Design, fit_alpha, simulate_labels

UNCORRECTED = UncorrectedConfidence(0.95)


def fit_tables(counts):
    """Return Cohen's kappa for each row of ``counts``, which holds the four cells of a 2x2 table."""
    counts = np.atleast_2d(counts)
    sample = WeightedSample(counts.ravel(), np.arange(len(counts)).repeat(4), len(counts))
    return compute_kappa(sample, np.tile([0, 0, 1, 1], len(counts)), np.tile([0, 1, 0, 1], len(counts)), 2, Identity())


def compute_cell_probabilities(true_kappa):
    return np.array([1 + true_kappa, 1 - true_kappa, 1 - true_kappa, 1 + true_kappa]) / 4


@pytest.mark.parametrize("scale", [NOMINAL, "ordinal, 80% on one level", "masi, 6 rare labels"])
def test_a_small_pilot_rarely_passes_a_threshold_that_it_does_not_reach(scale):
    simulate = partial(simulate_labels, np.random.default_rng(0), scale, "slips", 0.05)
    true_value = fit_alpha(simulate(Design.create_ungrouped(50_000, 2))).value
    fit = fit_alpha(simulate(Design.create_ungrouped(30, 2), 1000))
    low, high, _ = compute_interval(fit, 0.95)
    assert np.mean(fit.value - 1.96 * fit.se > true_value) > 0.05  # as the textbook interval would
    assert np.mean(low > true_value) < 0.05 and np.mean(high < true_value) < 0.05


@pytest.mark.parametrize(
    ("metric", "scale", "error_rate", "design"),
    [
        (ALPHA, NOMINAL, 0.05, Design(make_group_sizes(100, 1.5), 2, 0.3)),
        ("icc_2_1", NORMAL, 0.16, Design(make_group_sizes(30, 1.5), 2, 0.3)),
        ("icc_1_1", NORMAL, 0.05, Design.create_ungrouped(50, 2)),
    ],
    ids=["alpha, uneven groups", "icc, uneven groups", "icc, non-normal errors"],
)
def test_the_corrections_bring_wrong_passes_under_five_percent(metric, scale, error_rate, design):
    simulate = partial(simulate_labels, np.random.default_rng(0), scale, "slips")
    true_value, labels = compute_true_value(simulate, metric, error_rate, design), simulate(error_rate, design, 1000)
    assert measure_error_percentages(labels, metric, true_value, UNCORRECTED)[0] > 5
    assert max(measure_error_percentages(labels, metric, true_value, 0.95)) < 5


@pytest.mark.parametrize(("scale", "is_widened"), [("ratio, counts with zeros", True), ("ratio, log-normal", False)])
def test_a_zero_widens_the_ratio_interval(scale, is_widened):
    fit = fit_alpha(simulate_labels(np.random.default_rng(0), scale, "slips", 0.05, Design.create_ungrouped(200, 2)))
    corrected, uncorrected = (compute_interval(fit, confidence)[0] for confidence in (0.95, UNCORRECTED))
    assert corrected < uncorrected if is_widened else corrected == uncorrected


def test_the_sequential_tail_is_where_the_normal_mixture_reaches_its_limit():
    cluster_counts = np.array([2, 30, 100, 1000, 10**6])
    z, ratio = norm.isf(compute_tail_probability(None, cluster_counts)), cluster_counts / 25
    assert np.exp(z**2 * ratio / (2 + 2 * ratio)) == approx(10 * np.sqrt(1 + ratio) + 1)
    assert compute_tail_probability(0.9, cluster_counts) == approx(0.05)


def test_the_sequential_bound_stays_valid_under_repeated_queries():
    increments = np.random.default_rng(0).multinomial(10, compute_cell_probabilities(0.7), (500, 100))
    fit = fit_tables(increments.cumsum(axis=1).reshape(-1, 4))
    sequential, fixed = (
        np.mean((compute_interval(fit, confidence)[0] > 0.7).reshape(500, 100).any(axis=1))
        for confidence in (None, 0.95)
    )
    assert sequential < 0.05 and fixed > 0.1


@pytest.mark.parametrize("confidence", [None, 0.95])
@pytest.mark.parametrize("counts", [[18, 2, 2, 18], [45, 5, 5, 45], [47, 3, 3, 47]])
def test_items_needed_gives_about_80_percent_power_under_the_same_bound(counts, confidence):
    scoped = EstimateTable({"kappa": MetricResult(fit_tables(counts))}, 1, confidence).get_scoped_estimate("kappa")
    threshold = scoped.estimate["value"] - 0.1
    item_count = sum(counts) + scoped.estimate_items_needed(threshold)
    tables = np.random.default_rng(0).multinomial(item_count, np.divide(counts, sum(counts)), 2000)
    assert 0.7 < np.mean(compute_interval(fit_tables(tables), confidence)[0] >= threshold) < 0.95


def test_a_difference_keeps_the_asymmetry_of_its_intervals():
    assert compute_difference_interval((0.9, 0.6, 0.95), (0.5, 0.38, 0.9)) == approx((0.4, -0.1, 0.53))
