"""What a read keeps for the next one never changes a result. The labels are simulated."""

import numpy as np
import pytest
from agreegate.analysis.agreement import cumulative_points
from agreegate.analysis.agreement.findings import compute_findings
from agreegate.analysis.agreement.metrics import ALPHA
from agreegate.analysis.agreement.pairs import AnnotatorPairs
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.analysis.agreement.strata import list_stratum_estimates
from agreegate.analysis.agreement.trend import compute_trend
from agreegate.core.json_values import freeze_value
from agreegate.core.pagination import Page
from agreegate.core.timestamps import DAY
from agreegate.ingest import in_memory
from agreegate.ingest.batch import Batch
from agreegate.stats import text_distances, text_index
from agreegate.stats.content_cache import ContentCache, digest_arrays
from pytest import approx

from tests.analysis.agreement import simulated as sim
from tests.analysis.agreement import simulated_structured as structured


def simulate_rows(seed, scale):
    if scale in structured.SCALES:
        rows = structured.simulate_team(seed, scale, 150, get_options=lambda *_: {"noise": 0.3})
    else:
        rows = sim.simulate_team(seed, scale, 150, "abcd")
    samples = ("targeted", "random", "random", "random")
    return [
        row
        | {"label": freeze_value(row["label"]), "labeled_at": sim.MONDAY + seed}
        | {"sample": samples[int(row["item"][1:]) % 4], "strata": {"source": f"s{int(row['item'][1:]) % 3}"}}
        for row in rows
    ]


def select_rows(rows, scale):
    return sim.select_rows(rows, structured.build_question(scale) if scale in structured.SCALES else scale)


def list_estimates(selection, filters):
    selection = selection.replace_filters(**filters)
    compute_findings(selection)
    rows = [compute_agreement(selection), *list_stratum_estimates(selection, "source")["results"]]
    return [estimate[name] for row in rows for estimate in row["metrics"].values() for name in ("value", "se")]


@pytest.mark.parametrize("scale", ["interval", "ratio", "multilabel", "ranking", "text"])
def test_estimates_after_each_write_equal_those_of_a_new_project(monkeypatch, scale):
    monkeypatch.setattr(text_distances, "EXACT_TEXTS", 0)
    monkeypatch.setattr(text_distances, "_MAX_ROW_PAIRS", 300)
    monkeypatch.setattr(text_index, "_BLOCK_TEXTS", 16)
    rows, corrections = simulate_rows(1, scale), simulate_rows(2, scale)
    withdrawals = [row | {"label": None, "labeled_at": sim.MONDAY + 3} for row in rows[40:50]]
    selection = select_rows(rows, scale)
    for changes in (corrections[8:10], withdrawals, corrections[60:200]):
        previous = list_estimates(selection, {})
        in_memory.apply_batch(selection.projection, Batch.from_rows(changes))
        rows += changes
        for filters in ({}, {"sample": "all"}, {"strata": (("source", "s1"),)}, {"annotators": tuple("abc")}):
            expected = list_estimates(select_rows(rows, scale), filters)
            assert list_estimates(selection, filters) == approx(expected, abs=1e-9)
        assert list_estimates(selection, {}) != previous


def list_cumulative_values(selection, **options):
    trend = compute_trend(selection.projection, selection.filters, interval="day", cumulative=True, **options)
    estimates = [estimate for point in trend["results"] for estimate in point["metrics"].values()]
    return [estimate[name] for estimate in estimates for name in ("value", "se", "low")]


@pytest.mark.parametrize(("scale", "metric"), [("text", None), ("ranking", None), ("interval", "icc_1_1")])
def test_cumulative_points_after_each_write_equal_those_of_a_new_project(monkeypatch, scale, metric):
    monkeypatch.setattr(cumulative_points, "_BLOCK_ROWS", 1)

    def simulate_days(seed):
        rows = [row for row in simulate_rows(seed, scale) if row["annotator"] in "ab"]
        return [row | {"labeled_at": row["labeled_at"] + int(row["item"][1:]) // 30 * DAY} for row in rows]

    rows, corrections = simulate_days(1), simulate_days(2)
    withdrawals = [row | {"label": None, "labeled_at": row["labeled_at"] + 5} for row in rows[60:75]]
    groups = [row | {"group": f"g{int(row['item'][1:]) // 8}"} for row in rows[:40]]
    postponed = [row | {"labeled_at": row["labeled_at"] + DAY} for row in corrections[:20]]
    selection = select_rows(rows, scale)
    for changes in (corrections[-20:], withdrawals, groups, postponed):
        previous = list_cumulative_values(selection, metric=metric)
        in_memory.apply_batch(selection.projection, Batch.from_rows(changes))
        rows += changes
        for filters, options in (({}, {}), ({}, {"confidence": 0.8}), ({"sample": "all"}, {})):
            cached, fresh = (source.replace_filters(**filters) for source in (selection, select_rows(rows, scale)))
            expected = list_cumulative_values(fresh, metric=metric, **options)
            assert list_cumulative_values(cached, metric=metric, **options) == approx(expected, abs=1e-9)
        assert metric or list_cumulative_values(selection) != previous
    cache, total_bytes = selection.label_counts.cumulative_fits, selection.label_counts.nbytes
    selection.label_counts.cumulative_fits = ContentCache()
    assert total_bytes - selection.label_counts.nbytes == cache.nbytes > 10_000


def test_cached_fits_and_distances_count_as_memory():
    selection = select_rows(simulate_rows(1, "interval"), "interval")
    assert selection.vector_item_counts.any()
    initial_bytes = selection.label_counts.nbytes
    compute_agreement(selection)
    vector_count = len(selection.label_counts.count_vectors)
    assert selection.label_counts.nbytes >= initial_bytes + 2_000 + 8 * vector_count


@pytest.mark.parametrize(("weights", "confidence"), [("interval", 0.95), ("interval", 0.8), ("ordinal", 0.95)])
def test_pairs_after_a_page_equal_those_estimated_alone(weights, confidence):
    selection, keys = select_rows(simulate_rows(1, "interval"), "interval"), np.array([1, 2, 3, 6, 7, 11])

    def list_values(pairs):
        rows = list(pairs.estimate_pairs(keys, {ALPHA: weights}, confidence))
        assert ["".join(names) for names, _, _ in rows] == ["ab", "ac", "ad", "bc", "bd", "cd"]
        return [table.get_estimate(ALPHA, subset)[name] for _, table, subset in rows for name in ("value", "low")]

    listed = AnnotatorPairs.from_selection(selection)
    listed.list_page(Page(3, 1), None, 0.95)
    assert list_values(listed) == approx(list_values(AnnotatorPairs.from_selection(selection)), abs=1e-9)


def test_a_content_cache_evicts_the_least_recently_used():
    cache, arrays = ContentCache(), [np.full(1_000, value) for value in range(3)]
    keys = [digest_arrays(array) for array in arrays]
    for key, array in zip(keys * 2, arrays * 2, strict=True):
        cache.set_value(key, array, array.nbytes, 20_000)
        assert cache.get_latest_value() is array
        assert cache.get_value(keys[0]).tolist() == arrays[0].tolist()
    assert [cache.get_value(key) is None for key in keys] == [False, True, False]
    assert 16_000 < cache.nbytes <= 20_000
