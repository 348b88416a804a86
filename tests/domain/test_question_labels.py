"""Stored rows equal a dictionary of the last label per key, in every record layout and chunk size."""

import numpy as np
import pytest
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain import question_labels
from agreegate.domain.changes import Changes, Decision, Guideline, LabelRows
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import Question

QUESTION = Question("label", "nominal", ("spam", "ham"))


def simulate_rows(rng, size, first_annotator=0, first_code=0, counted_rate=1.0):
    item, annotator = rng.integers(0, 40, size), first_annotator + rng.integers(0, 4, size)
    codes = np.where(rng.random(size) < 0.1, -1, first_code + rng.integers(0, 2, size))
    flags = np.ones(size, bool), rng.random(size) < counted_rate, rng.random(size) < 0.2
    trial, position = rng.integers(1, 3, size).astype(np.uint8), rng.integers(1, 99, size)
    return LabelRows(0, item, annotator, trial, codes, rng.integers(1, 2**50, size), position, *flags)


def read_rows(labels):
    items, rows = labels.get_rows()
    names = ("annotator", "trial", "answer", "at", "position", "assisted", "counted_code")
    return list(zip(items.tolist(), *(rows[name].tolist() for name in names), strict=True))


@pytest.mark.parametrize("size", [1, 6, 150])
@pytest.mark.parametrize("widening", [{}, {"first_annotator": 32_766}, {"first_code": 32_767}, {"counted_rate": 0.5}])
def test_rows_survive_chunking_widening_and_compaction(monkeypatch, size, widening):
    monkeypatch.setattr(question_labels, "_CHUNK_ROWS", 16)
    rng, labels, expected = np.random.default_rng(size), QuestionLabels(0, QUESTION, "v1", 0), {}
    for step in range(24):
        rows = simulate_rows(rng, size, **(widening if step > 8 else {}))
        if step == 15:
            rows = rows._replace(timestamp=np.full(size, MISSING_TIMESTAMP), counted=rows.current)
        labels.add_labels(rows)
        for *key, code, at, position, _, is_counted, is_assisted in zip(
            *(part.tolist() for part in rows[1:]), strict=True
        ):
            old = expected.pop(tuple(key), [-1])
            if at != MISSING_TIMESTAMP:
                expected[tuple(key)] = code, at, position, is_assisted, code if is_counted else old[-1]
        if step % 5 == 0:
            labels.compact_rows()
        assert read_rows(labels) == sorted((*key, *fields) for key, fields in expected.items())


def create_projection(rng):
    projection = Projection()
    changes = Changes([Guideline("v1", (QUESTION,))], annotators=list("abcd"), items=list(map(str, range(40))))
    changes.labels = [simulate_rows(rng, 200)]
    projection.apply_changes(changes, 1)
    return projection


def test_counts_built_in_chunks_equal_those_built_at_once(monkeypatch):
    def list_patterns():
        projection = create_projection(np.random.default_rng(1))
        counts = projection.get_label_counts(projection.get_question_labels())
        patterns = counts.response_patterns
        entries, lengths = patterns.get_entries(counts.pattern_codes[counts.pattern_codes >= 0])
        parts = (lengths, patterns.keys[entries], patterns.values[entries], counts.repeats, counts.item_flags)
        return [part.tolist() for part in parts]

    expected = list_patterns()
    monkeypatch.setattr(question_labels, "_READ_CHUNK_ROWS", 7)
    assert list_patterns() == expected


def test_changes_to_a_copy_leave_the_original_unchanged():
    rng = np.random.default_rng(2)
    original = create_projection(rng)
    labels, duplicate = original.get_question_labels(), original.copy_state()
    expected = read_rows(labels)
    assert (duplicate.position, read_rows(duplicate.get_question_labels())) == (1, expected)

    changes = Changes(annotators=["e"], items=["new"], labels=[simulate_rows(rng, 50, first_annotator=1)])
    changes.decisions = [Decision(0, 3, 1, 5)]
    duplicate.apply_changes(changes, 2)

    assert read_rows(duplicate.get_question_labels()) != expected
    assert (original.position, read_rows(labels), labels.frozen_at) == (1, expected, {})
    assert (original.items.get_code("new"), len(original.annotator_details), len(original.is_counted)) == (-1, 4, 4)
