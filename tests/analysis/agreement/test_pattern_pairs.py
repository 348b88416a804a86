"""Pairs by response pattern, and in blocks, give the results of pairs by item. The labels are simulated."""

import pytest
from agreegate.analysis.agreement import pairs, structured_scorecards
from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.scorecards import Scorecards
from agreegate.analysis.agreement.teams import list_team_estimates

from tests.analysis.agreement import simulated_structured as structured


def flatten_values(result):
    if not isinstance(result, dict | list):
        return [result]
    return [
        value for part in (result.values() if isinstance(result, dict) else result) for value in flatten_values(part)
    ]


def select_repeated_items(scale, grouped):
    """Each simulated item occurs one to three times, and the annotator "e" is a model."""
    rows = structured.simulate_team(3, scale, 40, "abcde", grouped=grouped, get_options=lambda *_: {"noise": 0.3})
    rows = [row | {"item": f"{row['item']}-{n}"} for row in rows for n in range(int(row["item"][1:]) % 3 + 1)]
    rows = [row | {"annotator_kind": "model" if row["annotator"] == "e" else "human"} for row in rows]
    selection = structured.select_rows(rows, structured.build_question(scale))
    details, names = selection.projection.annotator_details, selection.projection.annotators
    details[:] = [annotator._replace(team="xy"[names[code] < "c"]) for code, annotator in enumerate(details)]
    return selection


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("scale", structured.SCALES)
def test_scorecards_and_teams_equal_those_from_each_item(monkeypatch, scale, grouped):
    selection = select_repeated_items(scale, grouped)
    with monkeypatch.context() as patch:
        patch.setattr(structured_scorecards, "_BLOCK_PAIRS", 80)
        cards, teams = Scorecards(selection).list_scorecards(), list_team_estimates(selection)
    assert cards["results"][-1]["humans_peer_agreement"]["se"] > 0 and teams["total"] == 3

    everyone = selection.replace_filters(annotators=tuple("abcde"))
    monkeypatch.setattr(LabelPairs, "from_ratings", lambda *_: LabelPairs.from_selection(everyone))
    assert flatten_values(cards) == pytest.approx(flatten_values(Scorecards(selection).list_scorecards()), abs=1e-9)
    monkeypatch.setattr(LabelPairs, "from_ratings", lambda *_: LabelPairs.from_selection(selection))
    assert flatten_values(teams) == pytest.approx(flatten_values(list_team_estimates(selection)), abs=1e-9)


@pytest.mark.parametrize("grouped", [False, True])
def test_annotator_pairs_on_objects_do_not_depend_on_the_blocks(monkeypatch, grouped):
    selection = select_repeated_items("regions", grouped)
    expected = flatten_values(pairs.list_pair_estimates(selection))
    monkeypatch.setattr(pairs, "_MIN_OBJECT_BLOCK_PAIRS", 1)
    assert flatten_values(pairs.list_pair_estimates(selection)) == pytest.approx(expected, abs=1e-9)
