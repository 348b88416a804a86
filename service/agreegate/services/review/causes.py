"""The causes that reviewers recorded, per pair of categories and guideline version."""

import numpy as np
from sqlalchemy import case, select

from agreegate.analysis.agreement.subsets import build_value_counts, get_patterns
from agreegate.analysis.review.queue import DisputeFilter, Queue
from agreegate.core.arrays import Array, find_unique
from agreegate.core.pagination import Listing, Page
from agreegate.domain.matching.matches import match_objects
from agreegate.domain.scales.value_space import compact_values
from agreegate.domain.selection import Filters, Selection
from agreegate.ingest.decisions import CAUSES
from agreegate.services.review.results import CauseTotal
from agreegate.stats.ragged import combine_keys, factorize_keys
from agreegate.stats.samples import WeightedSample
from agreegate.storage import column_reader
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.tables import decisions

_CAUSE_NAMES = (*CAUSES, "unstated")


def count_causes(project: ProjectSnapshot, filters: Filters, page: Page) -> Listing[CauseTotal]:
    """Count each decided item, by its latest decision, under every pair of categories that its labels hold.

    A multilabel item counts under each category that only some chose, and an item with objects under each
    category that has an unmatched object. Other items have ``between`` None.
    Newer versions come first, and within one the rows with the most ``guideline`` causes.
    """
    queue = Queue(project.projection, DisputeFilter(filters, status="decided"))
    rows = []
    for selection, items in zip(queue.selections, queue.items, strict=True):
        if len(items):
            rows += _count_by_topic(selection, items, _read_latest_causes(project, selection)[items])
    get_index = project.projection.get_guideline_index
    rows.sort(key=lambda row: (-get_index(row["guideline"]), -row["causes"]["guideline"], -row["items"]))
    return page.slice_results(rows)


def _read_latest_causes(project: ProjectSnapshot, selection: Selection) -> Array:
    row, projection = decisions.c, project.projection
    cause = case({name: code for code, name in enumerate(CAUSES)}, value=row.cause, else_=len(CAUSES))
    query = select(row.position, row.seq, row.item_id, cause.label("cause")).where(
        row.project_id == project.id,
        row.question_id == selection.question_labels.id,
        row.position <= projection.position,
    )
    position, seq, item, causes = column_reader.read_columns(project.db, query)
    order = np.lexsort((seq, position))
    latest = np.zeros(len(projection.items), np.int64)
    np.maximum.at(latest, item[order], np.arange(len(order)))
    cause_codes: Array = causes[order][latest]
    return cause_codes


def _count_by_topic(selection: Selection, items: Array, cause_codes: Array) -> list[CauseTotal]:
    labels, categories = selection.question_labels, selection.question_labels.question.categories
    radix = len(categories) + 1
    rows, keys = _list_topics(selection, items, radix)
    other_rows = (np.bincount(rows, minlength=len(items)) == 0).nonzero()[0]
    topics, topic_codes = factorize_keys(np.concatenate((keys, np.zeros(len(other_rows), np.int64))), radix * radix)
    cells = combine_keys(topic_codes, cause_codes.take(np.concatenate((rows, other_rows))), len(_CAUSE_NAMES))
    counts = np.bincount(cells, minlength=len(topics) * len(_CAUSE_NAMES)).reshape(len(topics), -1)
    return [
        {
            "question": labels.question.name,
            "guideline": labels.version,
            "between": [categories[code - 1] for code in divmod(key, radix) if code] or None,
            "items": sum(totals),
            "causes": dict(zip(_CAUSE_NAMES, totals, strict=True)),
        }
        for key, totals in zip(topics.tolist(), counts.tolist(), strict=True)
    ]


def _list_topics(selection: Selection, items: Array, radix: int) -> tuple[Array, Array]:
    """Return parallel indices into ``items`` and topics. A topic has two digits: a category's rank + 1, or 0."""
    labels, label_counts = selection.question_labels, selection.label_counts
    scale = labels.question.label_type
    if not scale.has_categories or scale.is_ranking:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    vector_codes = get_patterns(label_counts, items, "count_vectors")
    counts = build_value_counts(label_counts, WeightedSample(np.ones(len(items))), vector_codes)
    if scale.is_single_category:
        first, second = counts.lists.list_later_pairs(np.arange(len(counts.codes)))
        digits = counts.codes + 1
        return counts.lists.row_indices.take(first), combine_keys(digits[first], digits[second], radix)
    space, counts = compact_values(labels.question, labels.label_values.values, counts)
    if scale.has_objects:
        first, second = counts.list_entry_pairs()
        matches = match_objects(space, counts.codes.take(first), counts.codes.take(second))
        pair_rows, sides = counts.lists.row_indices.take(first), matches.list_unmatched(matches.same)
        keys = [combine_keys(pair_rows.take(side.pairs), side.categories + 1, radix) for side in sides]
        return np.divmod(find_unique(np.concatenate(keys)), radix)
    rows, ranks, member_counts = space.count_members(counts)
    is_disputed = member_counts < counts.sizes[rows]
    return rows[is_disputed], ranks[is_disputed] + 1
