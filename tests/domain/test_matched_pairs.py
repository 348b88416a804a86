"""The stored summaries of matched pairs against a recount of their listed matches."""

from collections import Counter

import numpy as np
import pytest
from agreegate.core import limits
from agreegate.core.arrays import ValueEncoder
from agreegate.domain.matching.matched_pairs import MatchedPairs
from agreegate.domain.matching.matches import match_objects
from agreegate.domain.questions import Question
from agreegate.domain.scales.value_space import ValueSpace
from pytest import approx

from tests.domain.object_oracle import CATEGORIES, draw_label


def check_summaries(pairs, matches):
    first_counts, second_counts = pairs.count_objects()
    assert first_counts.tolist() == matches.first_counts.tolist()
    assert second_counts.tolist() == matches.second_counts.tolist()
    assert pairs.sums["same"].tolist() == (2 * matches.same_counts).tolist()
    assert pairs.sums["iou"] == approx(2 * matches.iou_sums)
    loose_counts = np.bincount(matches.blind.pairs[matches.blind.ious < 0.61], minlength=len(first_counts))
    assert pairs.count_loose_matches(0.61).tolist() == loose_counts.tolist()
    cells = list(zip(*matches.list_category_pairs(len(CATEGORIES)), strict=True))
    assert Counter(zip(*pairs.differences, strict=True)) == Counter(cell for cell in cells if cell[1] != cell[2])
    for row, column in np.ndindex(len(CATEGORIES) + 1, len(CATEGORIES) + 1):
        assert set(pairs.find_cell_pairs(row, column, True)) == {cell[0] for cell in cells if cell[1:] == (row, column)}
    keys = list(zip(pairs.entries.lists.row_indices, pairs.entries["code"], strict=True))
    for counts, objects in zip(pairs.count_category_objects(), matches.list_objects(), strict=True):
        expected = Counter(zip(objects.pairs, objects.categories, strict=True))
        assert Counter(dict(zip(keys, counts, strict=True))) == expected
    for rank in range(len(CATEGORIES)):
        expected = {
            pair for side in matches.list_unmatched(matches.same) for pair in side.pairs[side.categories == rank]
        }
        assert set(pairs.find_disputed_pairs(rank)) == expected


@pytest.mark.parametrize("scale", ["spans", "segments", "regions"])
def test_summaries_equal_the_matches_as_values_arrive(scale):
    rng, question = np.random.default_rng(1), Question("label", scale, CATEGORIES)
    encoders = [ValueEncoder(), ValueEncoder()]  # two codings that share one cache, as a projection and its copy do
    for round_index in range(6):
        encoder = encoders[round_index % 2]
        values = dict.fromkeys(question.parse_value(draw_label(rng, scale)) for _ in range(12))
        encoder.add_values(encoder.preview_codes(list(values))[1])
        first, second = rng.integers(len(encoder), size=(2, 60))
        pairs = MatchedPairs.from_codes(ValueSpace(question, encoder.values, None, encoder), first, second)
        indices, is_swapped = rng.integers(60, size=40), rng.random(40) < 0.5
        sides = np.where(is_swapped, (second[indices], first[indices]), (first[indices], second[indices]))
        for min_iou in (0.1, 0.5):
            uncached_space = ValueSpace(Question("label", scale, CATEGORIES), encoder.values, min_iou)
            check_summaries(
                pairs.take_pairs(indices, is_swapped).replace_min_iou(min_iou), match_objects(uncached_space, *sides)
            )


def test_counts_hold_the_largest_labels():
    question, count = Question("label", "spans", CATEGORIES), limits.LABEL_OBJECTS
    value = question.parse_value([{"start": index, "end": index + 1, "category": "a"} for index in range(count)])
    pairs = MatchedPairs.from_codes(ValueSpace(question, [value]), np.array([0]), np.array([0]))
    assert (pairs.sums["same"].tolist(), pairs.entries["margin"].tolist()) == ([2 * count], [2 * count])


def test_summaries_count_toward_the_cache_size_and_are_bounded():
    rng, question = np.random.default_rng(2), Question("label", "regions", CATEGORIES)
    space = ValueSpace(question, [question.parse_value(draw_label(rng, "regions")) for _ in range(20)])
    pairs, sizes = MatchedPairs.from_codes(space, np.arange(10), np.arange(10, 20)), []
    for tight_iou in np.linspace(0.6, 0.9, 20):
        pairs.count_loose_matches(tight_iou)
        sizes.append(question.label_type.cache_nbytes)
    assert sizes[0] < sizes[1] < sizes[10] == sizes[-1]
