"""Large projects take their estimates from running sums. Lower thresholds select those on a few labels."""

import numpy as np
import pytest
from agreegate.analysis.agreement import cumulative_points
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.analysis.agreement.trend import compute_trend
from agreegate.core import timestamps
from agreegate.core.pagination import Page
from agreegate.domain import label_counts, size_counts
from agreegate.ingest import in_memory
from agreegate.ingest.batch import Batch
from agreegate.stats import cumulative_sums
from pytest import approx

from tests.analysis.agreement import simulated as sim
from tests.analysis.agreement import simulated_structured as structured


def assert_same_metrics(actual, expected):
    assert actual.keys() == expected.keys()
    for name, estimate in actual.items():
        assert estimate == approx({key: expected[name][key] for key in estimate}, abs=1e-9), name


@pytest.fixture(params=[0, np.inf], ids=["gram", "products"])
def use_feature_sums(request, monkeypatch):
    monkeypatch.setattr(cumulative_points, "_BLOCK_ROWS", 1)
    monkeypatch.delattr(cumulative_points, "_CumulativeSubsets")
    monkeypatch.setattr(cumulative_sums, "_MAX_BLOCK_POINTS", 3)
    monkeypatch.setattr(cumulative_sums, "_CHUNK_CELLS", 17)
    monkeypatch.setattr(cumulative_sums, "_GRAM_COST", request.param)


def assert_points_equal_reports(selection, page, metric, weights=None):
    points = compute_trend(selection.projection, selection.filters, page, "day", "UTC", True, metric, weights)
    assert len(points["results"]) > 1
    for point in points["results"]:
        earlier = selection.replace_filters(end=timestamps.parse_iso(point["start"]) + timestamps.DAY)
        report = compute_agreement(earlier, metric, weights)
        assert point["items"] == report["items"]
        assert_same_metrics(point["metrics"], report["metrics"])
    return points["results"]


@pytest.mark.usefixtures("use_feature_sums")
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("scale", "metric", "weights"),
    [
        *((scale, None, None) for scale in sim.UNSTRUCTURED_SCALES),
        ("interval", None, "ordinal"),
        ("ordinal", "brennan_prediger", "linear"),
        ("nominal", "conger_kappa", None),
        ("ordinal", "conger_kappa", "linear"),
    ],
)
def test_each_cumulative_point_equals_the_report_up_to_its_date(scale, metric, weights, grouped):
    selection = sim.select_rows(sim.simulate_team(3, scale, 120, grouped=grouped), scale)
    assert_points_equal_reports(selection, Page(4, int(grouped)), metric, weights)


@pytest.mark.usefixtures("use_feature_sums")
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("scale", "metric"), [("nominal", None), ("nominal", "all"), ("ordinal", "all")])
def test_the_cumulative_kappas_of_two_annotators_equal_the_reports(scale, metric, grouped):
    selection = sim.select_rows(sim.simulate_team(7, scale, 120, "ab", 0.9, grouped), scale)
    points = assert_points_equal_reports(selection, Page(4, int(grouped)), metric)
    assert all(point["metrics"]["cohen_kappa"]["se"] > 0 for point in points)


@pytest.mark.usefixtures("use_feature_sums")
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("scale", ["spans", "regions"])
def test_each_cumulative_point_on_objects_equals_the_report_up_to_its_date(scale, grouped):
    rows = structured.simulate_team(8, scale, 60, get_options=lambda *_: {"noise": 0.2}, grouped=grouped)
    rows = [row | {"text": "x" * (590 if int(row["item"][1:]) % 7 else 300)} for row in rows]
    selection = structured.select_rows(rows, structured.build_question(scale), min_iou=0.3)
    points = assert_points_equal_reports(selection, Page(8, 3 * grouped), "all")
    assert all(estimate["se"] > 0 for estimate in points[-1]["metrics"].values())


@pytest.mark.parametrize(("scale", "metric"), [("ordinal", "light_kappa"), ("interval", "icc_2_1")])
def test_a_cumulative_metric_stays_undefined_after_the_design_becomes_incomplete(monkeypatch, scale, metric):
    monkeypatch.setattr(cumulative_points, "_BLOCK_ROWS", 1)
    rows = sim.simulate_team(9, scale, 60, "abc", 1)
    rows.remove(next(row for row in rows if row["labeled_at"] == sim.MONDAY + 2 * timestamps.DAY))
    points = assert_points_equal_reports(sim.select_rows(rows, scale), Page(9), "all")
    assert [point["metrics"][metric]["value"] is None for point in points] == [False, False, True, True, True]


@pytest.mark.usefixtures("use_feature_sums")
@pytest.mark.parametrize("metric", [None, "conger_kappa"])
@pytest.mark.parametrize("labels", [("low", "low", "low"), ("low", "fair", "fair")])
def test_a_cumulative_point_on_identical_items_has_no_error(labels, metric):
    rows = [
        {"item": f"early{item}", "annotator": annotator, "label": label, "labeled_at": sim.MONDAY - timestamps.DAY}
        for item in range(7)
        for annotator, label in zip("abc", labels, strict=True)
    ]
    points = assert_points_equal_reports(sim.select_rows(rows + sim.simulate_team(4)), Page(9), metric)
    assert {estimate["se"] for estimate in points[0]["metrics"].values()} <= {0, None}


@pytest.mark.parametrize("filters", [{}, {"sample": "all"}, {"sample": "targeted"}, {"annotators": tuple("abcd")}])
def test_running_size_moments_follow_additions_corrections_and_withdrawals(monkeypatch, filters):
    monkeypatch.setattr(label_counts, "_MIN_VECTORS_FOR_SIZE_COUNTS", 1)
    monkeypatch.setattr(label_counts, "_MAX_SIZE_COUNT_UPDATE", 20)
    monkeypatch.setattr(size_counts, "_BLOCK_PAIRS", 30)
    rng, rows = np.random.default_rng(5), sim.simulate_team(5, items=90)
    rows = [row | {"sample": "targeted" if int(row["item"][1:]) % 3 == 1 else "random"} for row in rows]
    selection = sim.select_rows(rows, **filters)
    assert selection.get_size_moments() is None
    for step, label_count in enumerate((1, 1, 1, 5, 60, 1, 12), 5):
        keys = rng.choice(100 * 6, label_count, replace=False).tolist()
        changes = [
            {"item": f"i{key // 6}", "annotator": "abcdef"[key % 6], "labeled_at": sim.MONDAY + step * timestamps.DAY}
            | {"label": rng.choice([*sim.CATEGORIES, None])}
            for key in keys
        ]
        in_memory.apply_batch(selection.projection, Batch.from_rows(changes))
        selection = selection.replace_filters()
        assert selection.get_size_moments() is not None
        report, recount = (compute_agreement(one, "all") for one in (selection, selection.replace_filters(start=0)))
        assert_same_metrics(report.pop("metrics"), recount.pop("metrics"))
        assert report == recount


def test_size_moments_equal_the_formulas_and_count_as_memory(monkeypatch):
    monkeypatch.setattr(label_counts, "_MIN_VECTORS_FOR_SIZE_COUNTS", 1)
    rows = sim.simulate_team(6)
    selection = sim.select_rows(rows[:-1])
    in_memory.apply_batch(selection.projection, Batch.from_rows(rows[-1:]))
    selection = selection.replace_filters()
    initial_bytes, metrics = selection.label_counts.nbytes, compute_agreement(selection)["metrics"]
    assert selection.label_counts.nbytes > initial_bytes
    assert sim.recount_pooled(rows, "identity") == sim.get_bounds(metrics["krippendorff_alpha"])
    assert sim.recount_pooled(rows, "identity", lambda size: 1, alpha=False) == sim.get_bounds(metrics["fleiss_kappa"])
