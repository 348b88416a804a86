"""Heatmaps and class shares, truncated to the most relevant categories or annotators."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from agreegate.analysis.agreement.categories import (
    build_category_choices,
    build_category_rows,
    count_confusion_cells,
    list_category_estimates,
)
from agreegate.analysis.agreement.metrics import PAIR_METRICS, resolve_metrics
from agreegate.analysis.agreement.object_categories import count_confused_items
from agreegate.analysis.agreement.pairs import AnnotatorPairs
from agreegate.analysis.agreement.results import CategoryAgreement, ConfusionCell
from agreegate.analysis.agreement.subsets import build_inverse_index, find_only_pair
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.pagination import EVERYTHING, Json
from agreegate.domain.questions import LabelValue, Question
from agreegate.domain.selection import Selection
from agreegate.stats.ragged import factorize_keys
from agreegate.web.dashboard.formats import MIN_RELIABLE_ITEMS, format_annotator, format_integer
from agreegate.web.dashboard.i18n import gettext as _

_MAX_GRID_SIZE = 12
_SHADE_COUNT = 5
_MAX_CONFUSED_PAIRS = 8
_MAX_CLASSES = 6


def build_confusion_grid(selection: Selection, axis_names: list[str] | None = None) -> Json:
    """Return the most often confused label values, and a square matrix of (item count, CSS class) for them.

    On an object scale the values are categories and None, and a cell counts matches or unmatched objects.
    ``axis_names`` replace the names of the annotators, if there are exactly two.
    """
    rows, columns, counts = count_confusion_cells(selection)
    has_objects = selection.question_labels.question.label_type.has_objects
    values, pair = _list_confusion_classes(selection), find_only_pair(selection)
    indices = _select_confused_codes(rows, columns, counts, len(values))
    if pair is None and not has_objects:
        table = _count_shared_items(selection, indices)
        notes = [_("Each cell counts the items on which both answers were given; on the diagonal, twice or more.")]
    else:
        table = _build_confusion_table(rows, columns, counts, indices)
        notes = [_("Objects are matched by overlap, whatever their categories.")] if has_objects else []
        if pair is None:
            notes.append(_("Every pair of annotators counts, in both orders."))
    if pair is not None:
        projection = selection.projection
        first, second = axis_names or (format_annotator(projection, projection.annotators[code]) for code in pair)
        notes.append(_("Rows: %(first)s. Columns: %(second)s.", first=first, second=second))
    return {
        "title": _("Which categories meet on an object") if has_objects else _("Which answers meet on an item"),
        "names": [values[code] for code in indices.tolist()],
        "cells": _shade_confusion_table(table),
        "notes": notes + _list_truncation_notes(len(indices), len(values)),
        "top_confusions": _list_top_confusions(selection, rows, columns, counts),
    }


def build_model_confusion_grid(cells: list[ConfusionCell], question: Question, model: str) -> Json:
    """As ``build_confusion_grid``, from the ``cells`` of ``GET /agreement/confusion?model=``."""
    used_values = (value for cell in cells for value in (cell["row"], cell["column"]))
    values = list(dict.fromkeys([*question.categories, *used_values]))
    codes = {value: code for code, value in enumerate(values)}
    rows = np.array([codes[cell["row"]] for cell in cells], np.int64)
    columns = np.array([codes[cell["column"]] for cell in cells], np.int64)
    counts = np.array([cell["count"] for cell in cells])
    indices = _select_confused_codes(rows, columns, counts, len(values))
    axes = _("Rows: people. Columns: %(model)s.", model=model)
    return {
        "names": [values[code] for code in indices.tolist()],
        "cells": _shade_confusion_table(_build_confusion_table(rows, columns, counts, indices)),
        "notes": [axes, *_list_truncation_notes(len(indices), len(values))],
    }


def _build_confusion_table(rows: Array, columns: Array, counts: Array, codes: Array) -> Array:
    """Return the cells whose row and column are in the sorted ``codes``; shape (len(codes), len(codes))."""
    in_grid = np.isin(rows, codes) & np.isin(columns, codes)
    table = np.zeros((len(codes), len(codes)), np.int64)
    table[codes.searchsorted(rows[in_grid]), codes.searchsorted(columns[in_grid])] = counts[in_grid].round()
    return table


def _shade_confusion_table(table: Array) -> list[list[tuple[int, str]]]:
    """The diagonal is normalized separately, because its counts would dwarf the off-diagonal ones."""
    diagonal = np.eye(len(table), dtype=bool)
    maxima = {"blue": table[diagonal].max(initial=1), "orange": table[~diagonal].max(initial=1)}
    return [
        [
            (count, _get_shade(hue, count / maxima[hue]))
            for j, count in enumerate(row)
            for hue in ["blue" if i == j else "orange"]
        ]
        for i, row in enumerate(table.tolist())
    ]


def _list_truncation_notes(shown_count: int, value_count: int) -> list[str]:
    note = _(
        "These are the %(shown)s most confused of %(total)s.", shown=shown_count, total=format_integer(value_count)
    )
    return [note] if value_count > shown_count else []


def _list_confusion_classes(selection: Selection) -> Sequence[LabelValue | None]:
    """Return the value of each code of ``count_confusion_cells``."""
    labels = selection.question_labels
    return [*labels.question.categories, None] if labels.question.label_type.has_objects else labels.label_values.values


def _select_confused_codes(rows: Array, columns: Array, counts: Array, value_count: int) -> Array:
    """Return the sorted codes of the ``_MAX_GRID_SIZE`` values with the most disagreement."""
    codes, both_counts = np.concatenate((rows, columns)), np.tile(counts, 2)
    confusions = np.bincount(codes, both_counts * np.tile(rows != columns, 2), value_count)
    totals = np.bincount(codes, both_counts, value_count)
    ranked: Array = np.lexsort((-totals, -confusions))
    return np.sort(ranked[:_MAX_GRID_SIZE])


def _count_shared_items(selection: Selection, codes: Array) -> Array:
    """Return how many items have two labels with each two of ``codes``; shape (len(codes), len(codes))."""
    vectors, item_counts = selection.label_counts.count_vectors, selection.vector_item_counts
    columns = build_inverse_index(codes, len(selection.question_labels.label_values)).take(vectors.keys)
    entries = (columns != MISSING_CODE).nonzero()[0]
    shown_vectors, rows = factorize_keys(vectors.offsets.searchsorted(entries, "right") - 1, len(vectors))
    label_counts, item_counts = np.zeros((len(shown_vectors), len(codes)), np.int64), item_counts.take(shown_vectors)
    label_counts[rows, columns.take(entries)] = vectors.values.take(entries)
    is_present = label_counts > 0
    table: Array = (is_present.T * item_counts) @ is_present
    np.fill_diagonal(table, item_counts @ (label_counts > 1))
    return table


def _list_top_confusions(
    selection: Selection, rows: Array, columns: Array, counts: Array
) -> list[tuple[LabelValue | None, LabelValue | None, float, int]]:
    """List the most confused unordered pairs of values, each with its share of all disagreement and its item count."""
    values, is_different = _list_confusion_classes(selection), rows != columns
    keys = np.minimum(rows, columns).astype(np.int64) * len(values) + np.maximum(rows, columns)
    pair_keys, pair_indices = factorize_keys(keys[is_different], len(values) ** 2)
    totals = np.bincount(pair_indices, counts[is_different], len(pair_keys))
    indices = np.argsort(-totals, kind="stable")[:_MAX_CONFUSED_PAIRS].tolist()
    code_pairs = [divmod(int(pair_keys[index]), len(values)) for index in indices]
    if selection.question_labels.question.label_type.has_objects:
        item_counts = count_confused_items(selection, code_pairs)
    else:
        item_counts = [int(_count_shared_items(selection, np.array(codes))[0, 1]) for codes in code_pairs]
    return [
        (values[first], values[second], float(totals[index] / totals.sum()), item_count)
        for index, (first, second), item_count in zip(indices, code_pairs, item_counts, strict=True)
    ]


def build_pair_grid(selection: Selection, pairs: AnnotatorPairs, weights: str | None, confidence: float) -> Json:
    """Return the annotators with the most labels, and a matrix of (estimate, item count, CSS class) or None."""
    question, count = selection.question_labels.question, len(pairs.names)
    label_counts = selection.annotator_labels[selection.projection.annotators.preview_codes(pairs.names)[0]]
    indices = sorted(np.argsort(-label_counts, kind="stable")[:_MAX_GRID_SIZE].tolist())
    index_pairs = list(combinations(indices, 2))
    metric = "cohen_kappa" if question.label_type.is_single_category else question.label_type.headline_metric
    metrics, cells = resolve_metrics(question, metric, weights, PAIR_METRICS), {}
    if index_pairs:
        keys = np.array([first * count + second for first, second in index_pairs])
        results = pairs.estimate_pairs(keys, metrics, confidence)
        for index_pair, (_pair, estimates, subset) in zip(index_pairs, results, strict=True):
            estimate, item_count = estimates.get_estimate(metric, subset), estimates.get_item_count(metric, subset)
            cells[index_pair] = cells[index_pair[::-1]] = (
                estimate,
                item_count,
                _get_agreement_shade(estimate["value"], item_count),
            )
    truncation_note = _(
        "These are the %(shown)s busiest of %(total)s.", shown=len(indices), total=format_integer(count)
    )
    return {
        "has_reliable_pair": any(item_count >= MIN_RELIABLE_ITEMS for _estimate, item_count, _shade in cells.values()),
        "metric": metric,
        "weights": metrics[metric],
        "display_names": [format_annotator(selection.projection, pairs.names[index]) for index in indices],
        "notes": [truncation_note] if count > len(indices) else [],
        "names": [pairs.names[index] for index in indices],
        "cells": [[cells.get((first, second)) for second in indices] for first in indices],
        "total": count,
    }


def list_largest_classes(selection: Selection, confidence: float) -> list[CategoryAgreement]:
    """Return the rows of ``GET /agreement/categories`` for the ``_MAX_CLASSES`` most frequent categories."""
    question, count_vectors = selection.question_labels.question, selection.label_counts.count_vectors
    if question.label_type.is_ranking:
        return []  # a ranking lists categories without choosing among them
    if question.label_type.has_objects:
        return _select_largest_classes(list_category_estimates(selection, EVERYTHING, confidence)["results"])
    names = question.categories
    if len(names) > _MAX_CLASSES and question.label_type.is_single_category:
        weights = selection.vector_item_counts.repeat(np.diff(count_vectors.offsets)) * count_vectors.values
        top_codes = np.argsort(-np.bincount(count_vectors.keys, weights, len(names)), kind="stable")[:_MAX_CLASSES]
        names = tuple(names[code] for code in sorted(top_codes.tolist()))
    rows = build_category_rows(names, build_category_choices(selection, names), False, confidence) if names else []
    return _select_largest_classes(rows)


def _select_largest_classes(rows: list[CategoryAgreement]) -> list[CategoryAgreement]:
    return rows if len(rows) <= _MAX_CLASSES else sorted(rows, key=lambda row: -row["labels"])[:_MAX_CLASSES]


def _get_shade(hue: str, strength: float) -> str:
    return f"{hue}{math.ceil(strength * _SHADE_COUNT)}" if strength else ""


def _get_agreement_shade(value: float | None, item_count: int) -> str:
    if value is None or item_count < MIN_RELIABLE_ITEMS:
        return "sparse" if item_count else ""
    steps = ((0.2, "orange4"), (0.4, "orange3"), (0.6, "orange2"), (0.7, "blue1"), (0.8, "blue2"))
    return next((shade for upper_bound, shade in steps if value < upper_bound), "blue3")
