"""A write planned on a partial projection equals the one planned on the full projection."""

import copy
import random
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from agreegate.core.errors import ForbiddenError, InvalidInputError
from agreegate.core.json_values import freeze_value
from agreegate.core.timestamps import parse_iso
from agreegate.ingest.batch import Batch
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.gold import plan_gold
from agreegate.ingest.new_labels import plan_new_labels
from agreegate.ingest.planner import plan_write
from agreegate.ingest.protection import ProtectedEdits
from agreegate.services.connectors.receiving import receive_events
from agreegate.storage import column_reader, partial_projection
from agreegate.storage.database import get_project_id
from agreegate.storage.log_reader import load_projection
from agreegate.storage.partial_projection import load_partial_projection
from agreegate.storage.project_access import ProjectWriter

from tests.studio import LabelStudioSimulator
from tests.support import parse_response

QUESTIONS = [
    {"name": "label", "scale": "nominal", "categories": ["spam", "ham"]},
    {"name": "score", "scale": "interval"},
    {"name": "topics", "scale": "multilabel", "categories": ["x", "y"]},
    {"name": "entities", "scale": "spans", "categories": ["x", "y"]},
    {"name": "transcript", "scale": "text"},
]
VALUES = {
    "label": ["spam", "ham"],
    "score": [0, -0.0, 1, 1.0, 2.5, 1e16],
    "topics": [[], ["x"], ["y", "x"]],
    "entities": [[], *([{"start": 0, "end": end, "category": "x"}] for end in (1, 2, 3))],
    "transcript": ["a", "é", 'b "c"', "1"],
}
TIMES = [None, "2026-03-01T00:00:00Z", "2026-03-02T09:20:00Z", "2026-03-05T00:00:00Z"]
NOW = parse_iso("2026-06-01T00:00:00Z")


class RollbackError(Exception):
    pass


class RecordingWriter(ProjectWriter):
    def append_changes(self, changes):
        super().append_changes(changes)
        self.plans.append(to_plain(changes))


def to_plain(value):
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: to_plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def parse_rows(rows):
    parsers = {"label": freeze_value, "labeled_at": parse_iso}
    return [row | {name: parse(row[name]) for name, parse in parsers.items() if name in row} for row in rows]


@contextmanager
def open_writer(api, project, load):
    """Yield a writer on the projection that ``load`` returns, and roll it back."""
    store = api.service.store
    position = store.get_position(project.slug)
    with pytest.raises(RollbackError), store.database.begin_transaction(project.slug) as db:
        id = get_project_id(db, project.slug)
        writer = RecordingWriter(db, id, project.slug, "", load(db, id, position), NOW, "other")
        writer.plans = []
        yield writer
        raise RollbackError


class Simulation:
    """Builds a random history, and compares both plans of each small write before sending it."""

    def __init__(self, api, seed):
        self.api, self.project, self.rng = api, api.create_project(questions=QUESTIONS), random.Random(seed)
        self.studio, self.import_ids, self.version_count, self.compared_count = LabelStudioSimulator(), [], 1, 0

    def run_step(self):
        weights = {
            self.send_labels: 6, self.send_new_label: 2, self.send_webhook: 6, self.send_gold: 2, self.decide_item: 3,
            self.import_file: 3, self.revert_import: 2, self.publish_version: 0.5, self.correct_annotator: 1.5,
        }  # fmt: skip
        self.rng.choices(list(weights), list(weights.values()))[0]()

    def compare_plans(self, write):
        results = []
        for load in (load_projection, load_partial_projection):
            with open_writer(self.api, self.project, load) as writer:
                try:
                    results.append((write(writer), writer.plans, writer.summary))
                except (InvalidInputError, ForbiddenError) as error:
                    results.append(repr(error))
        assert results[1] == results[0]
        self.compared_count += not isinstance(results[0], str)

    def post(self, path, body):
        assert self.project.request("POST", path, json=body).status_code < 500

    def choose_item(self):
        return str(self.rng.randint(1, 7))

    def choose_value(self):
        question = self.rng.choice(["label", *VALUES])
        value = None if self.rng.random() < 0.15 else self.rng.choice(VALUES[question])
        return {"item": self.choose_item(), "question": question, "label": value}

    def simulate_row(self):
        rng = self.rng
        options = {
            "trial": 2, "group": rng.choice("gh"), "sample": rng.choice(["random", "targeted"]),
            "strata": {rng.choice(["source", "batch", "site"]): rng.choice("uv")}, "text": rng.choice(["abcd", "abc"]),
        }  # fmt: skip
        row = self.choose_value() | {"annotator": rng.choice("12345")}
        row |= {name: value for name, value in options.items() if rng.random() < (0.03 if name == "sample" else 0.15)}
        row |= {"annotator": "judge", "annotator_kind": "model"} if rng.random() < 0.1 else {}
        return row | ({"labeled_at": time} if (time := rng.choice(TIMES)) else {})

    def send_labels(self):
        rows = [self.simulate_row() for _ in range(self.rng.choice([1, 3, 8]))]
        edits = self.rng.choice(list(ProtectedEdits))

        def write(writer):
            plan = plan_write(writer.projection, Batch.from_rows(parse_rows(rows)), NOW, writer.position, edits)
            writer.append_changes(plan.changes)
            return plan.count_outcomes()

        self.compare_plans(write)
        self.post("/labels", {"labels": rows})

    def send_new_label(self):
        rows = [self.choose_value() | {"annotator": self.rng.choice("12345")}]
        self.compare_plans(
            lambda writer: to_plain(plan_new_labels(writer.projection, parse_rows(rows), NOW, writer.position))
        )
        self.post("/labels", {"labels": rows})

    def send_gold(self):
        rows = [self.choose_value() for _ in range(2)]
        self.compare_plans(lambda writer: to_plain(plan_gold(writer.projection, parse_rows(rows), NOW)))
        self.post("/gold", {"labels": rows})

    def simulate_webhook(self):
        rng, studio, user = self.rng, self.studio, self.rng.randint(1, 5)
        answers = {"label": rng.choice(VALUES["label"]), "score": {"number": rng.choice(VALUES["score"])}}
        answers |= {"transcript": {"text": [rng.choice(VALUES["transcript"])]}}
        if not studio.annotations or rng.random() < 0.5:
            return studio.create_annotation(int(self.choose_item()), user, answers, ground_truth=rng.random() < 0.15)
        id = rng.choice(list(studio.annotations))
        if rng.random() < 0.65:  # another user's edit is a decision
            return studio.edit_annotation(id, user, answers)
        return (
            studio.delete_annotation(id) if rng.random() < 0.5 else studio.delete_task(studio.annotations[id]["task"])
        )

    def send_webhook(self):
        body, is_admin = self.simulate_webhook(), self.rng.random() < 0.7

        def write(writer):
            batch = CONNECTORS["label-studio"].parse_webhook(copy.deepcopy(body), {})
            return receive_events(writer, [batch], is_admin=is_admin)

        self.compare_plans(write)
        self.post("/webhooks/label-studio", body)

    def decide_item(self):
        self.post("/decisions", self.choose_value() | {"reviewer": "lead"})

    def import_file(self):
        rng, key = self.rng, self.rng.choice(["source", "shard", "origin"])
        lines = [
            f"{item},{rng.choice('123456')},label,{rng.choice(VALUES['label'])},v{self.version_count},{rng.choice('uv')}"
            for item in rng.sample("1234567", 2)
        ]
        content = "\n".join([f"item,annotator,question,label,guideline,{key}", *lines]).encode()
        response = self.project.request("POST", "/imports", content=content, params={"strata": key})
        if "stratum keys" not in response.text:
            self.import_ids.append(parse_response(response)["import_id"])

    def revert_import(self):
        if self.import_ids:
            self.project.post(f"/imports/{self.import_ids.pop()}/revert", {"discard_decisions": True})

    def publish_version(self):
        self.version_count += 1
        guideline = {"version": f"v{self.version_count}", "questions": QUESTIONS}
        start = {"effective_from": "2026-03-02T09:10:00Z"} if self.version_count == 2 else {}
        self.project.post("/guidelines", guideline | start, 201)

    def correct_annotator(self):
        source, target = self.rng.sample("12345", 2)
        if self.rng.random() < 0.4:
            self.post("/annotators/merge", {"source": source, "target": target})
        else:
            details = self.rng.choice([{"excluded": True}, {"excluded": True, "excluded_from": TIMES[2]}])
            self.post("/annotators", {"annotators": [{"id": source} | details]})


@pytest.mark.parametrize("seed", range(4))
def test_plans_equal_those_of_the_full_projection_after_random_histories(api, monkeypatch, seed):
    monkeypatch.setattr("agreegate.core.limits.STRATUM_KEYS", 3)
    if seed % 4 == 1:
        monkeypatch.setattr(column_reader, "_PAGE_ROWS", 3)
    if seed % 4 == 2:
        monkeypatch.setattr(partial_projection, "_MAX_LOADED_ITEMS", 1)
    simulation = Simulation(api, seed)
    for _ in range(45):
        simulation.run_step()
    assert simulation.compared_count > 10


def test_only_named_items_are_loaded_until_a_method_needs_them_all(api, project):
    project.send_cross_table({("spam", "ham"): 30}, strata={"source": "web"})
    with open_writer(api, project, load_partial_projection) as writer:
        projection, labels = writer.projection, writer.projection.get_question_labels()
        assert [projection.items.get_code(key) for key in ("item-7", "unknown")] == [7, -1]
        assert (len(projection.items), labels.lengths.get_view(30).sum()) == (30, 2)
        assert labels.get_rows(np.array([9]))[1]["answer"].tolist() == [0, 1]
        assert (projection.get_label_counts(labels).pattern_codes >= 0).sum() == 30
        assert len(labels.get_rows()[0]) == 60
        assert projection.get_stratum("source")[0].tolist() == [0] * 30
        assert projection.items.values == [f"item-{index}" for index in range(30)]
