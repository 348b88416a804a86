import numpy as np
import pytest
from agreegate.analysis.agreement.findings import compute_findings

from benchmarks import findings as simulation
from tests.analysis.agreement import simulated as sim


def list_findings(rows, scale="nominal"):
    return compute_findings(sim.select_rows(rows, scale))["results"]


@pytest.mark.parametrize("team", ["6 annotators, 3 an item", "8 annotators, 2 an item", "documents of 10 items"])
def test_a_uniform_team_rarely_gets_a_false_finding(team):
    assert simulation.measure_false_positive_rate(np.random.default_rng(0), simulation.UNIFORM[team], 60) < 0.1


@pytest.mark.parametrize("fault", simulation.DEFECTS)
def test_an_injected_defect_is_ranked_first(fault):
    assert (
        simulation.measure_top_rank_rate(np.random.default_rng(0), simulation.Team(), *simulation.DEFECTS[fault], 20)
        >= 0.9
    )


def test_an_annotator_assigned_the_difficult_items_is_not_reported_as_weak():
    rng, rows = np.random.default_rng(0), []
    for item in range(600):
        is_difficult = item < 100
        panel = (
            ["expert", *rng.choice([*"abcde"], 2, replace=False)] if is_difficult else rng.choice([*"abcde"], 3, False)
        )
        for annotator in panel:
            level = rng.integers(4) if rng.random() < (0.6 if is_difficult else 0.05) else item % 4
            rows.append({"item": f"i{item}", "annotator": str(annotator), "label": sim.CATEGORIES[level]})
    assert "weak_annotator" not in {finding["kind"] for finding in list_findings(rows)}


def test_a_swap_between_two_annotators_names_both():
    swap = {"low": "fair", "fair": "low"}
    rows = [
        {"item": f"i{item}", "annotator": annotator, "label": swap.get(label, label) if annotator == "b" else label}
        for item, label in enumerate(sim.CATEGORIES * 30)
        for annotator in "ab"
    ]
    kinds = [finding["kind"] for finding in list_findings(rows)]
    assert (kinds[0], kinds.count("swapped_labels"), "confused_categories" in kinds) == ("swapped_labels", 1, False)
    assert list_findings(rows)[0]["message"].startswith("One of 'a' and 'b' seems to have 'low' and 'fair'")


@pytest.mark.parametrize("scale", ["ordinal", "interval", "multilabel"])
def test_an_annotator_who_guesses_is_found_on_any_scale(scale):
    rows = sim.simulate_team(0, scale, 400, "abcd", 0.9) + sim.simulate_team(1, scale, 400, ["guesser"], 0.9)
    rows = [{name: row[name] for name in ("item", "annotator", "label")} for row in rows]
    assert list_findings(rows, scale)[0]["filter"]["annotator"] == ["guesser"]


def test_a_small_sample_is_reported_as_too_few_items():
    first = list_findings(sim.simulate_team(0, items=12))[0]
    assert first["kind"] == "too_few_items" and str(first["evidence"]["items"]) in first["message"]
