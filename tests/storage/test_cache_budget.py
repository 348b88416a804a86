"""The cache measures what its projections hold, and evicts as soon as it exceeds its budget."""

import pytest
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, ValueEncoder
from agreegate.core.json_values import ObjectList
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels

from tests.support import InProcess


def send_long_values(project):
    """Store 3 MB of text: 2,000 items, each with an id and two unique stratum values of 500 characters."""
    for start in range(0, 2_000, 100):  # a larger batch is staged, and reaches the cache only at the next read
        ids = [f"{index:0500}" for index in range(start, start + 100)]
        rows = [{"item": id, "annotator": "a", "label": "spam", "strata": {"x": id, "y": id}} for id in ids]
        project.send_labels(rows)


def test_item_ids_and_stratum_values_count_by_size(api, project):
    send_long_values(project)

    with api.service.store.get_snapshot(project.slug) as snapshot:
        assert 3_000_000 < snapshot.projection.nbytes < 4_500_000


@pytest.mark.parametrize(
    "build_value", [str, lambda text: ("a", (text,)), lambda text: ObjectList.encode([{"a": text}])]
)
def test_an_encoder_counts_each_value_once_by_size(build_value):
    encoder = ValueEncoder()
    for count in (1, 2, 3):
        encoder.add_values([build_value(str(count) * 10_000)])

        assert 10_000 * count < encoder.nbytes < 10_500 * count


def test_counts_of_a_question_without_labels_allocate_no_item_arrays(api, project):
    send_long_values(project)
    with api.service.store.get_snapshot(project.slug) as snapshot:
        labels = QuestionLabels(1, snapshot.projection.get_question_labels().question, "v1", 0)
        counts = LabelCounts(snapshot.projection, labels, 1, None)
        counts.refresh_counts()

        assert counts.pattern_codes.tolist() == [MISSING_CODE] * 2_000
        assert counts.item_flags.tolist() == [0] * 2_000
        counts_without_items = LabelCounts(Projection(), labels, 1, None)
        counts_without_items.refresh_counts()
        assert counts.nbytes == counts_without_items.nbytes


def test_a_large_write_or_a_load_evicts_immediately(new_database):
    with InProcess(new_database(), cache_mb=5) as api:
        store, first, second = api.service.store, api.create_project(), api.create_project()
        send_long_values(first)
        assert store.is_cached(second.slug)

        send_long_values(second)
        assert (store.is_cached(first.slug), store.is_cached(second.slug)) == (False, True)

        first.get("")
        assert (store.is_cached(first.slug), store.is_cached(second.slug)) == (True, False)
        assert store.cached_bytes < 5 * limits.MIB
