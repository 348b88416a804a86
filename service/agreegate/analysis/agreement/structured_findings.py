"""The findings of structured scales, other than weak strata."""

from collections.abc import Iterator

import numpy as np

from agreegate.analysis.agreement.estimates import round_finite
from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.object_faults import Fault, ObjectFaults
from agreegate.analysis.agreement.outliers import MIN_ITEM_COUNT, Candidate
from agreegate.analysis.agreement.ranking_categories import RankingCategories
from agreegate.analysis.agreement.structured_outliers import StructuredOutlierDetector
from agreegate.analysis.agreement.subsets import ItemSubsets, build_value_space
from agreegate.core.arrays import Array, find_unique
from agreegate.domain.selection import Selection
from agreegate.stats.ragged import combine_keys, factorize_keys

_RELIABLE_VALUE = 0.8  # from here on, the team's differences are not worth describing
_MIN_DOMINANT_SHARE = 0.5
_MIN_MISMATCH_RATE = 0.1  # of the matched objects
_MIN_RANK_DIFFERENCE = 0.1
_RANK_LEVEL = 0.01


def find_structured_candidates(selection: Selection, weights: str | None, value: float) -> list[Candidate]:
    """Return the candidates of a selection whose headline metric has ``weights`` and ``value``."""
    scale, faults = selection.question_labels.question.label_type, None
    if scale.has_objects:  # their findings count items, and few share a response pattern
        faults = ObjectFaults(pairs := LabelPairs.from_selection(selection))
    else:
        pairs = LabelPairs.from_ratings(build_value_space(selection), ItemSubsets(selection).ratings)
    candidates = StructuredOutlierDetector(selection, pairs, weights, faults).find_annotators()
    if faults is not None:
        if value < _RELIABLE_VALUE and not candidates:
            candidates += _iter_dominant_fault(faults)
        candidates += _iter_confused_pair(pairs)
    elif scale.is_ranking:
        candidates += _iter_disputed_rank(selection)
    return candidates


def _iter_dominant_fault(faults: ObjectFaults) -> Iterator[Candidate]:
    """Yield the fault that costs the most F1. A loose or miscategorized match costs two objects."""
    errors: dict[Fault, Array] = {
        "missed": faults.count_fault("missed").errors + faults.count_fault("extra").errors,
        "boundary": 2 * faults.count_loose_matches(faults.min_iou),
        "category": 2 * faults.count_fault("category").errors,
    }
    totals = {fault: float((counts * faults.pairs.weights).sum()) for fault, counts in errors.items()}
    fault, total = max(totals, key=totals.__getitem__), sum(totals.values())
    if total and totals[fault] >= _MIN_DOMINANT_SHARE * total:
        evidence = {"fault": fault, "items": len(faults.find_rows(fault)), "share": round_finite(totals[fault] / total)}
        yield Candidate("dominant_fault", evidence, item_filter={"fault": fault})


def _iter_confused_pair(pairs: LabelPairs) -> Iterator[Candidate]:
    """Yield the two categories that make up most of the matches with different categories, if those are common."""
    sums, bound = pairs.matches.sums, pairs.space.category_count
    if sums["disagreements"].sum() / 2 < max(MIN_ITEM_COUNT, _MIN_MISMATCH_RATE * sums["blind"].sum() / 2):
        return
    indices, first, second = pairs.matches.differences
    differs = ((first != bound) & (second != bound)).nonzero()[0]
    first, second = first.take(differs), second.take(differs)
    keys, cells = factorize_keys(combine_keys(np.minimum(first, second), np.maximum(first, second), bound), bound**2)
    counts = np.bincount(cells)
    cell = int(counts.argmax())
    if (share := counts[cell] / len(differs)) >= _MIN_DOMINANT_SHARE:
        names = [pairs.space.question.categories[rank] for rank in divmod(int(keys[cell]), bound)]
        rows = find_unique(pairs.rows.take(indices.take(differs[cells == cell])))
        evidence = {"categories": names, "items": len(rows), "share": round_finite(share)}
        yield Candidate("confused_objects", evidence, item_filter={"pair": names})


def _iter_disputed_rank(selection: Selection) -> Iterator[Candidate]:
    """Yield the category with the lowest agreement, if that is significantly under the others' mean."""
    names = selection.question_labels.question.categories
    table = RankingCategories(selection, names).estimate_categories(1 - 2 * _RANK_LEVEL / len(names))
    estimates = [table.get_estimate("category_agreement", index) for index in range(len(names))]
    values, highs = (np.array([estimate[field] for estimate in estimates], float) for field in ("value", "high"))
    defined = np.isfinite(highs).nonzero()[0]
    if len(defined) < 3:
        return
    index = int(defined[highs.take(defined).argmin()])
    others = values.take(defined[defined != index]).mean()
    if highs[index] < others and others - values[index] >= _MIN_RANK_DIFFERENCE:
        evidence = {
            "category": names[index],
            "items": len(RankingCategories(selection, [names[index]]).find_disputed_items()),
            "agreement": round_finite(values[index]),
            "others_agreement": round_finite(others),
        }
        yield Candidate("disputed_rank", evidence, item_filter={"disputed": names[index]})
