"""Incrementally maintained counts equal a recount, after any events and on every replica."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.storage import column_reader
from pytest import approx

from tests import recount
from tests.support import InProcess

CATEGORIES = ("spam", "ham", "eggs")


class EventSimulator:
    """Sends random events, and tracks which labels must count with a reference implementation."""

    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self.stored, self.frozen, self.excluded = {}, {}, set()

    def run_step(self):
        self.rng.choices((self.send_batch, self.toggle_exclusion, self.decide_item), (8, 1, 1))[0]()

    def send_batch(self):
        rng, rows = self.rng, []
        for _ in range(rng.choice((1, 1, 5, 40, 250))):
            item, annotator, label = (
                f"i{rng.randrange(30)}",
                rng.choice("abcde"),
                rng.choice((*CATEGORIES, "spam", None)),
            )
            if item in self.frozen and (item, annotator) not in self.frozen[item]:
                continue
            at, trial = f"2026-03-{rng.randrange(1, 29):02}", rng.choice((1, 1, 1, 2))
            rows.append({"item": item, "annotator": annotator, "label": label, "labeled_at": at, "trial": trial})
            if trial == 1 and at >= self.stored.get((item, annotator), ("", None))[0]:
                self.stored[item, annotator] = (at, label)
        self.project.send_labels(rows)

    def toggle_exclusion(self):
        annotator = self.rng.choice("cde")
        if self.stored:
            self.excluded ^= {annotator}
            self.project.post(
                "/annotators", {"annotators": [{"id": annotator, "excluded": annotator in self.excluded}]}
            )

    def decide_item(self):
        if current := self.get_current():
            item, _ = self.rng.choice(sorted(current))
            self.project.post("/decisions", {"item": item, "label": "ham", "reviewer": "lead"}, 201)
            self.frozen.setdefault(item, {key: label for key, label in current.items() if key[0] == item})

    def get_current(self):
        return {key: label for key, (_, label) in self.stored.items() if label}

    def get_counted(self):
        labels = {key: label for key, label in self.get_current().items() if key[0] not in self.frozen}
        for frozen_labels in self.frozen.values():
            labels |= frozen_labels
        return {key: label for key, label in labels.items() if key[1] not in self.excluded}


@pytest.mark.parametrize("seed", range(4))
def test_each_replica_matches_a_recount_after_random_events_and_at_earlier_positions(api, seed):
    project = api.create_project(*CATEGORIES)
    project.label_item("first", a="spam", b="ham")
    project.label_item("first", a=None, b=None)
    simulator, reports = EventSimulator(project, seed), []
    with InProcess(api.database_url) as replica:
        for _ in range(40):
            simulator.run_step()
            replica_view = simulator.rng.choice((project, project.switch_client(replica.http)))
            reports.append(replica_view.get("/agreement"))
            assert reports[-1]["metrics"]["krippendorff_alpha"]["value"] == approx(
                recount.recount_alpha(simulator.get_counted())
            )
            assert replica_view.get_metric_value("cohen_kappa", annotator=["a", "b"]) == approx(
                recount.recount_kappa(simulator.get_counted(), "a", "b")
            )
        assert (
            project.switch_client(replica.http)
            .get_current_labels(question="label", as_of=reports[-1]["position"])
            .keys()
            >= simulator.get_current().keys()
        )
    for report in reports[::5]:
        assert project.get("/agreement", as_of=report["position"]) == report


@pytest.mark.parametrize("page_size", [1, 7, 30])
def test_a_log_read_in_pages_gives_the_same_responses(api, monkeypatch, page_size):
    project, rng = api.create_project(*CATEGORIES), random.Random(page_size)
    for start in range(0, 30, 10):
        items = [{"item": f"i{n}", "strata": {"source": rng.choice("xy")}} for n in range(start, start + 10)]
        project.send_labels(
            [item | {"annotator": annotator, "label": rng.choice(CATEGORIES)} for item in items for annotator in "abc"]
        )
    requests = {"/agreement/strata": {"by": "source"}, "/labels": {}}
    expected = [project.get(path, **parameters) for path, parameters in requests.items()]

    monkeypatch.setattr(column_reader, "_PAGE_ROWS", page_size)
    with InProcess(api.database_url) as replica:
        assert [
            project.switch_client(replica.http).get(path, **parameters) for path, parameters in requests.items()
        ] == expected


def test_a_reader_during_writes_sees_exactly_the_labels_up_to_its_position(api):
    project, rng = api.create_project(*CATEGORIES), random.Random(1)
    batches = [{(f"i{n}", annotator): rng.choice(CATEGORIES) for annotator in "abc"} for n in range(80)]
    done = threading.Event()

    def write_batch(batch):
        return project.send_labels([{"item": i, "annotator": a, "label": label} for (i, a), label in batch.items()])[
            "position"
        ]

    def read_reports():
        return [project.get("/agreement") for _ in iter(done.is_set, True)]

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read_reports) for _ in range(2)]
        try:
            positions = list(pool.map(write_batch, batches))
        finally:
            done.set()
    seen = {report["position"]: report for reader in readers for report in reader.result()}
    assert len(seen) > 1
    for position, report in seen.items():
        labels = {
            key: label
            for batch, at in zip(batches, positions, strict=True)
            if at <= position
            for key, label in batch.items()
        }
        assert report["labels"] == len(labels)
        assert report["metrics"]["krippendorff_alpha"]["value"] == approx(recount.recount_alpha(labels))


def test_many_edits_of_few_items_use_bounded_memory(api):
    project, rng = api.create_project(*CATEGORIES), random.Random(2)
    for _ in range(60):
        labels = {
            (f"i{item}", f"a{annotator}"): rng.choice(CATEGORIES) for item in range(40) for annotator in range(10)
        }
        project.send_labels(
            [{"item": item, "annotator": annotator, "label": label} for (item, annotator), label in labels.items()]
        )
        value = project.get_metric_value()

    assert value == approx(recount.recount_alpha(labels))
    with api.service.store.get_snapshot(project.slug) as snapshot:
        assert snapshot.projection.nbytes < 700_000


def test_an_evicted_project_reloads_completely(new_database):
    with InProcess(new_database(), cache_mb=0) as api:
        first, second = api.create_project(), api.create_project()
        first.send_cross_table({("spam", "ham"): 1, ("ham", "ham"): 300})
        loaded_bytes = api.service.store.cached_bytes
        second.get("")

        assert api.service.store.cached_bytes < loaded_bytes / 2
        assert first.get("/agreement")["items"] == 301


def test_a_position_that_does_not_exist_yet_is_refused(project):
    project.get("/agreement", status=422, as_of=99)
