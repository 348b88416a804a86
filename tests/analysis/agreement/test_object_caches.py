"""Reads on object scales after writes: what they match again, and that no cached result is stale."""

import numpy as np
import pytest
from agreegate.domain.matching.matches import Matcher
from pytest import approx

from tests.analysis.agreement.simulated import CATEGORIES
from tests.analysis.agreement.simulated_structured import OBJECT_SCALES, simulate_team

PATHS = (
    "/gate",
    "/findings",
    "/scorecards",
    *(f"/agreement/{name}" for name in ("pairs", "categories", "confusion", "teams")),
)


def create_project(api, scale):
    project = api.create_project(*CATEGORIES, scale=scale)
    rows = simulate_team(0, scale, 60, "abcd", (2, 3), lambda name, _: {"missed": 0.5} if name == "c" else {})
    rows = [{key: row[key] for key in ("item", "annotator", "label")} for row in rows]
    project.send_labels(rows)
    project.post("/annotators", {"annotators": [{"id": name, "team": str(name < "c")} for name in "abcd"]})
    return project, rows


def list_leaves(document):
    if isinstance(document, dict):
        return list_leaves(list(document.values()))
    return [leaf for member in document for leaf in list_leaves(member)] if isinstance(document, list) else [document]


def read_reports(project):
    return list_leaves([project.get(path) for path in PATHS])


def test_a_write_matches_only_its_own_item(api, monkeypatch):
    (project, rows), pair_counts, match_rows = create_project(api, "spans"), [], Matcher.match_rows

    def record_call(matcher, first, second):
        pair_counts.append(len(first))
        return match_rows(matcher, first, second)

    monkeypatch.setattr(Matcher, "match_rows", record_call)
    read_reports(project)
    assert max(pair_counts) > 60
    pair_counts.clear()
    project.send_labels([rows[0] | {"label": [{"start": 900, "end": 903, "category": CATEGORIES[0]}]}])
    read_reports(project)
    assert 0 < max(pair_counts) <= 3


@pytest.mark.parametrize("scale", OBJECT_SCALES)
def test_reports_after_edits_equal_those_of_a_reload(api, scale):
    rng, (project, rows) = np.random.default_rng(1), create_project(api, scale)
    previous = read_reports(project)
    targets, sources = ([rows[index] for index in rng.choice(len(rows), 20, replace=False)] for _ in range(2))
    edits = [
        (
            "/labels",
            {"labels": [row | {"label": source["label"]} for row, source in zip(targets, sources, strict=True)]},
        ),
        ("/labels", {"labels": [row | {"label": None} for row in sources]}),
        ("/labels", {"labels": [row | {"annotator": "judge", "annotator_kind": "model"} for row in rows[::4]]}),
        ("/annotators", {"annotators": [{"id": "d", "excluded": True}]}),
    ]
    for path, body in edits:
        project.post(path, body)
        reports = read_reports(project)
        api.service.store.cache.evict_project(project.slug)
        assert api.service.store.cache.get_entry(project.slug) is None
        assert reports == approx(read_reports(project)) != previous
        previous = reports
