"""The categories that a sample's objects use."""

from typing import cast

from agreegate.core.arrays import Array
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.scales.objects import ObjectScale
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection

_BLOCK_VECTORS = 1_000  # the first block usually reaches the limit


def count_used_categories(sample: Selection, limit: int) -> int:
    """Return how many categories the objects of ``sample`` have, counting no further than ``limit``."""
    return count_vector_categories(sample.label_counts, sample.vector_item_counts, limit)


def count_vector_categories(label_counts: LabelCounts, vector_item_counts: Array, limit: int) -> int:
    """As ``count_used_categories``. ``vector_item_counts`` has one entry per count vector of ``label_counts``."""
    labels, vectors = label_counts.question_labels, vector_item_counts.nonzero()[0]
    limit, categories = min(limit, len(labels.question.categories)), set[int]()
    space = ValueSpace(labels.question, labels.label_values.values, encoder=labels.label_values)
    cache, table = cast("ObjectScale", labels.question.label_type).cache, label_counts.count_vectors
    for block in (vectors[:_BLOCK_VECTORS], vectors[_BLOCK_VECTORS:]):
        categories.update(cache.list_categories(space, table.keys.take(table.get_entries(block)[0])).tolist())
        if len(categories) >= limit:
            return limit
    return len(categories)
