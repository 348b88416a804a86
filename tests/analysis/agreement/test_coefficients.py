import itertools
import tracemalloc

import krippendorff
import numpy as np
import pytest
from agreegate.analysis.agreement.calculator import compute_table_agreement
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.core.errors import InvalidInputError
from agreegate.domain.questions import Question
from agreegate.ingest import in_memory
from agreegate.ingest.batch import Batch
from agreegate.stats.intervals import UncorrectedConfidence
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from tests.analysis.agreement import simulated as sim

ALPHAS = [
    ("nominal", "identity"), ("ordinal", "ordinal"), ("ordinal", "interval"), ("interval", "interval"),
    ("interval", "ordinal"), ("ratio", "ratio"), ("multilabel", "masi"), ("multilabel", "jaccard"),
]  # fmt: skip
# Six subjects, four judges: Shrout and Fleiss (1979).
PUBLISHED_SCORES = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]


def estimate_metric(selection, metric, weights=None, **options):
    return compute_agreement(selection, metric, weights, **options)["metrics"][metric]


def build_score_rows(table):
    cells = [(item, annotator, value) for item, row in enumerate(table) for annotator, value in enumerate(row)]
    return [{"item": f"i{item}", "annotator": f"a{annotator}", "label": value} for item, annotator, value in cells]


@pytest.mark.parametrize(("scale", "weights"), ALPHAS[:6])
def test_alpha_equals_the_krippendorff_package(scale, weights):
    rows = sim.simulate_team(1, scale)
    table = np.full((5, 60), np.nan)
    for row in rows:
        value = sim.CATEGORIES.index(row["label"]) if isinstance(row["label"], str) else row["label"]
        table["abcde".index(row["annotator"]), int(row["item"][1:])] = value
    expected = krippendorff.alpha(table, level_of_measurement=weights.replace("identity", "nominal"))
    assert estimate_metric(sim.select_rows(rows, scale), "krippendorff_alpha", weights)["value"] == approx(
        expected, abs=1e-10
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("scale", "weights"), ALPHAS)
def test_alpha_and_its_interval_follow_the_formulas(scale, weights, grouped):
    rows = sim.simulate_team(2, scale, grouped=grouped)
    estimate = estimate_metric(sim.select_rows(rows, scale), "krippendorff_alpha", weights)
    assert sim.recount_pooled(rows, weights) == sim.get_bounds(estimate)


@pytest.mark.parametrize("weights", ["identity", "linear", "quadratic"])
def test_fleiss_kappa_weighs_every_item_the_same(weights):
    rows = sim.simulate_team(3, "ordinal", grouped=True)
    estimate = estimate_metric(sim.select_rows(rows, "ordinal"), "fleiss_kappa", weights)
    assert sim.recount_pooled(rows, weights, lambda _: 1, alpha=False) == sim.get_bounds(estimate)


@pytest.mark.parametrize("weights", ["identity", "linear", "quadratic"])
def test_with_two_annotators_cohen_conger_and_light_all_equal_scikit_learn(weights):
    rows = sim.simulate_team(4, "ordinal", annotators="ab", label_probability=1, grouped=True)
    first, second = ([row["label"] for row in rows[side::2]] for side in (0, 1))
    expected = cohen_kappa_score(
        first, second, labels=sim.CATEGORIES, weights=None if weights == "identity" else weights
    )
    recounted = sim.recount_cohen(first, second, [*map(sim.get_cluster, rows[::2])], sim.build_distance(weights))
    assert recounted["value"] == approx(expected)
    for metric in ("cohen_kappa", "conger_kappa", "light_kappa"):
        assert recounted == sim.get_bounds(estimate_metric(sim.select_rows(rows, "ordinal"), metric, weights))


def test_light_is_the_mean_of_the_pairs_and_conger_pools_their_chance():
    selection = sim.select_rows(sim.simulate_team(5, label_probability=1))
    pairs = [
        estimate_metric(selection.replace_filters(annotators=pair), "cohen_kappa")
        for pair in itertools.combinations("abcde", 2)
    ]
    value, observed, expected = (np.mean([pair[name] for pair in pairs]) for name in ("value", "observed", "expected"))
    assert estimate_metric(selection, "light_kappa")["value"] == approx(value)
    assert estimate_metric(selection, "conger_kappa")["value"] == approx((observed - expected) / (1 - expected))


def test_gwet_and_brennan_prediger_stay_high_where_class_imbalance_lowers_kappa():
    # The counts and the first two values are Gwet's (2008).
    values = {
        name: estimate["value"] for name, estimate in compute_table_agreement([[118, 5], [2, 0]])["metrics"].items()
    }
    assert [values[name] for name in ("cohen_kappa", "gwet_ac")] == approx([-0.0234, 0.9408], abs=5e-5)
    assert values["brennan_prediger"] == approx(2 * 118 / 125 - 1)


def test_the_six_iccs_give_the_published_values():
    metrics = compute_agreement(sim.select_rows(build_score_rows(PUBLISHED_SCORES), "interval"), "all")["metrics"]
    forms = ("1_1", "2_1", "3_1", "1_k", "2_k", "3_k")
    assert [metrics[f"icc_{form}"]["value"] for form in forms] == approx([0.17, 0.29, 0.71, 0.44, 0.62, 0.91], abs=5e-3)
    # F = 11.03 on 5 and 15 degrees of freedom, whose 97.5% points are 3.576 and, reversed, 6.428.
    f_interval = estimate_metric(
        sim.select_rows(build_score_rows(PUBLISHED_SCORES), "interval"),
        "icc_3_k",
        confidence=UncorrectedConfidence(0.95),
    )
    assert (f_interval["low"], f_interval["high"]) == approx((1 - 3.576 / 11.03, 1 - 1 / (6.428 * 11.03)), abs=1e-3)
    assert metrics["icc_3_k"]["low"] <= f_interval["low"] and metrics["icc_3_k"]["high"] >= f_interval["high"]


@pytest.mark.parametrize("metric", ["icc_1_1", "icc_2_1", "icc_3_1", "icc_1_k", "icc_2_k", "icc_3_k"])
def test_icc_intervals_are_clustered_by_group(metric):
    rng = np.random.default_rng(0)
    errors = rng.normal(0, 1, (30, 3))
    table = (rng.normal(0, 2, (30, 1)) + errors - errors.mean(axis=0)).round(1).repeat(16, axis=0).tolist()

    def estimate_with_group_size(size):
        rows = [row | {"group": f"g{int(row['item'][1:]) // size}"} for row in build_score_rows(table)]
        return estimate_metric(sim.select_rows(rows, "interval"), metric)

    independent, grouped, one_group = map(estimate_with_group_size, (1, 16, 480))
    assert grouped["value"] == approx(independent["value"])
    assert grouped["high"] - grouped["low"] > 3 * (independent["high"] - independent["low"])
    assert one_group["low"] is None and "groups" in one_group["reason"]


@pytest.mark.parametrize("metric", ["icc_1_1", "icc_2_1"])
def test_the_icc_bound_on_grouped_scores_approximates_that_of_interval_alpha(metric):
    rng = np.random.default_rng(1)
    table = (rng.normal(0, 2, (400, 1)) + rng.normal(0, 1, (400, 2)) + [0, 0.2]).round(1).tolist()
    selection = sim.select_rows(
        [row | {"group": f"g{int(row['item'][1:]) // 20}"} for row in build_score_rows(table)], "interval"
    )
    assert estimate_metric(selection, metric)["low"] == approx(
        estimate_metric(selection, "krippendorff_alpha")["low"], abs=0.005
    )


def test_an_icc_is_undefined_when_the_design_does_not_meet_its_requirement():
    rotated = [row | {"annotator": row["annotator"] + row["item"]} for row in build_score_rows(PUBLISHED_SCORES)]
    metrics = compute_agreement(sim.select_rows(rotated, "interval"), "all")["metrics"]
    assert metrics["icc_1_1"]["value"] == approx(0.17, abs=5e-3)
    assert metrics["icc_2_1"]["value"] is None and "every item" in metrics["icc_2_1"]["reason"]
    assert (
        "same number"
        in estimate_metric(sim.select_rows(build_score_rows(PUBLISHED_SCORES)[1:], "interval"), "icc_1_k")["reason"]
    )


@pytest.mark.parametrize("value", [0.1, 1e15 - 1])
def test_constant_scores_are_undefined_despite_rounding_error(value):
    metrics = compute_agreement(sim.select_rows(build_score_rows([[value] * 3] * 7), "ratio"), "all", "interval")[
        "metrics"
    ]
    assert {estimate["value"] for estimate in metrics.values()} == {None}


def test_agreement_on_chance_labels_is_rarely_called_significant():
    rng, rejections = np.random.default_rng(0), []
    for table in rng.multinomial(200, np.outer([0.6, 0.3, 0.1], [0.5, 0.3, 0.2]).ravel(), 200):
        rejections.append(
            compute_table_agreement(table.reshape(3, 3).tolist())["metrics"]["cohen_kappa"]["p_value"] < 0.05
        )
    assert 0.01 < np.mean(rejections) < 0.1


def test_the_z_test_uses_the_error_under_chance():
    kappa = compute_table_agreement([[20, 5], [10, 15]])["metrics"]["cohen_kappa"]
    # For a 2 x 2 table, z squared is Pearson's chi-squared.
    assert kappa["z"] ** 2 == approx(50 * (20 * 15 - 5 * 10) ** 2 / (25 * 25 * 30 * 20), abs=1e-4)
    assert kappa["null_se"] != approx(kappa["se"])


def test_more_confidence_means_a_wider_interval():
    selection = sim.select_rows(sim.simulate_team(6))
    narrow, wide = (estimate_metric(selection, "gwet_ac", confidence=level) for level in (0.8, 0.995))
    assert wide["low"] < narrow["low"] < narrow["value"] < narrow["high"] < wide["high"]


def test_one_group_gives_a_value_but_no_interval():
    estimate = estimate_metric(
        sim.select_rows([row | {"group": "only"} for row in sim.simulate_team(7)]), "krippendorff_alpha"
    )
    assert (
        estimate["value"] > 0
        and (estimate["low"], estimate["se"], estimate["z"]) == (None, None, None)
        and estimate["reason"]
    )


@pytest.mark.parametrize("scale", ["nominal", "ordinal", "ratio", "multilabel"])
def test_estimates_after_edits_equal_those_of_the_final_labels(scale):
    first, final = sim.simulate_team(8, scale, label_probability=1), sim.simulate_team(9, scale)
    selection, later = sim.select_rows(first, scale), sim.MONDAY + 10**12
    compute_agreement(selection, "all")
    in_memory.apply_batch(
        selection.projection, Batch.from_rows([row | {"label": None, "labeled_at": later} for row in first])
    )
    in_memory.apply_batch(selection.projection, Batch.from_rows([row | {"labeled_at": later + 1} for row in final]))
    edited, fresh = (
        compute_agreement(source, "all")["metrics"]
        for source in (selection.replace_filters(), sim.select_rows(final, scale))
    )
    assert {name: estimate["low"] for name, estimate in edited.items()} == approx(
        {k: v["low"] for k, v in fresh.items()}
    )


@pytest.mark.parametrize(
    ("scale", "metric", "weights", "advice"),
    [
        ("interval", "fleiss_kappa", None, "'krippendorff_alpha', 'icc_1_1'"),
        ("nominal", "icc_2_1", None, "'cohen_kappa'"),
        ("nominal", None, "linear", "'identity'"),
        ("ordinal", "krippendorff_alpha", "masi", "'ordinal'"),
    ],
)
def test_unsupported_metrics_and_weights_are_rejected_with_the_supported_ones(scale, metric, weights, advice):
    with pytest.raises(InvalidInputError, match=advice):
        compute_agreement(sim.select_rows([], scale), metric, weights)


@pytest.mark.parametrize("scale", ["interval", "ratio", "nominal"])
def test_very_many_distinct_values_take_memory_in_proportion_to_the_labels(scale):
    rng = np.random.default_rng(0)
    table = rng.lognormal(0, 1, (50_000, 1)) * rng.lognormal(0, 0.2, (50_000, 2))
    names = tuple(map(str, range(1000)))
    labels = (table * 50 % 1000).astype(int).astype(str) if scale == "nominal" else table
    selection = sim.select_rows(
        build_score_rows(labels.tolist()), Question("label", scale, names if scale == "nominal" else ())
    )
    tracemalloc.start()
    alpha = compute_agreement(selection, "all")["metrics"]["krippendorff_alpha"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert alpha["low"] < alpha["value"] and peak < 500 * table.size


@pytest.mark.parametrize(
    ("scale", "metric", "low", "high"),
    [
        ("nominal", "conger_kappa", 0.357108859113, 0.571975309544),
        ("ratio", "krippendorff_alpha", 0.374611905782, 0.674154746777),
        ("interval", "icc_2_1", 0.376819634316, 0.617246690397),
    ],
)
def test_an_uncorrected_confidence_gives_the_bounds_that_version_0_1_0_computed(scale, metric, low, high):
    selection = sim.select_rows(sim.simulate_team(2, scale, label_probability=1, grouped=True), scale)
    estimate = estimate_metric(selection, metric, confidence=UncorrectedConfidence(0.95))
    assert (estimate["low"], estimate["high"]) == approx((low, high), abs=1e-10)
    assert estimate_metric(selection, metric)["low"] < low
