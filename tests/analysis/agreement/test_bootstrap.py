import numpy as np
import pytest
from agreegate.analysis.agreement.bootstrap import Bootstrap
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.core import limits
from agreegate.core.errors import InvalidInputError
from agreegate.ingest import in_memory
from agreegate.ingest.batch import Batch
from pytest import approx

from tests.analysis.agreement import simulated as sim


def compute_bootstrap(selection, metric="krippendorff_alpha", **options):
    return Bootstrap(selection, compute_agreement(selection, metric), **options).compute_report()["metrics"]


@pytest.mark.parametrize("scale", ["nominal", "ordinal", "ratio", "multilabel"])
def test_with_many_items_the_bootstrap_confirms_every_standard_error(scale):
    metrics = compute_bootstrap(sim.select_rows(sim.simulate_team(0, scale, 300, "abc", 1), scale), "all", draws=400)
    for name, estimate in metrics.items():
        interval = estimate["bootstrap"]
        assert (interval is None) == (name == "cohen_kappa")
        if interval:
            assert interval["low"] < estimate["value"] < interval["high"] and interval["over"] == "items"
            assert interval["se"] == approx(estimate["se"] or interval["se"], rel=0.15), name


def test_groups_are_drawn_whole():
    original = sim.simulate_team(1, items=100, label_probability=1)
    copied = [row | {"item": f"{row['item']}-{copy}", "group": row["item"]} for row in original for copy in range(9)]
    ungrouped, grouped = (
        compute_bootstrap(sim.select_rows(rows))["krippendorff_alpha"]["bootstrap"] for rows in (original, copied)
    )
    assert (grouped["over"], grouped["draws"], grouped["se"]) == ("groups", 2000, approx(ungrouped["se"], rel=0.1))


@pytest.mark.parametrize("grouped", [False, True])
def test_a_seed_gives_the_same_interval_after_incremental_and_bulk_loading(grouped):
    rows = sim.simulate_team(2, grouped=grouped)
    incremental = sim.select_rows([])
    for row in rows:
        in_memory.apply_batch(incremental.projection, Batch.from_rows([row]))
        incremental = incremental.replace_filters()
    first, repeated, other = (
        compute_bootstrap(selection, seed=seed)["krippendorff_alpha"]["bootstrap"]["low"]
        for selection, seed in ((sim.select_rows(rows), 7), (incremental, 7), (incremental, 8))
    )
    assert first == approx(repeated, abs=1e-11) != other


def test_draws_on_which_the_estimate_is_undefined_are_counted():
    labels = ["low"] * 9 + ["high"]
    rows = [
        {"item": f"i{item}", "annotator": annotator, "label": label}
        for item, label in enumerate(labels)
        for annotator in "ab"
    ]
    interval = compute_bootstrap(sim.select_rows(rows))["krippendorff_alpha"]["bootstrap"]
    assert interval["undefined_draws"] == approx(2000 * 0.9**10, rel=0.1)


def test_more_draws_than_the_labels_allow_are_rejected_before_resampling():
    values = np.random.default_rng(0).random((20_000, 2)).tolist()
    rows = [
        {"item": f"i{item}", "annotator": annotator, "label": value}
        for item, pair in enumerate(values)
        for annotator, value in zip("ab", pair, strict=True)
    ]
    with pytest.raises(InvalidInputError, match="at most 10,000 bootstrap draws"):
        compute_bootstrap(sim.select_rows(rows, "interval"), draws=limits.BOOTSTRAP_DRAWS)
