"""Checks on the labels of all files together, whatever their layouts."""

import re
from collections import defaultdict

import numpy as np

from agreegate.core import limits
from agreegate.core.annotator_ids import classify_annotator_id
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, find_unique, group_rows
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.text import as_name
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.cell_parser import get_category_key
from agreegate.ingest.files.column_profiles import is_final_label, parse_numbers
from agreegate.ingest.files.options import ReadOptions, parse_replacements
from agreegate.ingest.files.structured_cells import has_nested_members, is_object_cell
from agreegate.ingest.files.table import get_filled_mask, replace_values, take_column_rows

_VOTER_ID = re.compile(r" vote \d+$")
_MISSING_VALUE_CODE = re.compile(r"-1|-?(?:9+[6-8]?|6{2,}|7{2,}|8{2,})")
_MIN_LABELS = 5
_MAX_SCALE_POINTS = 101
_MIN_GROUPS, _MIN_GROUP_SIZE = 10, 4


def apply_annotator_options(batch: Batch, options: ReadOptions) -> None:
    """Apply ``alias``, ``model`` and ``human`` to ``batch``."""
    aliases = parse_replacements(options.aliases)
    if aliases:
        try:
            names = [as_name(aliases.get(name, name)) for name in batch.annotator.values]
            batch.annotator = replace_values(batch.annotator, names)
        except ValueError as error:
            raise InvalidInputError(t"An alias cannot be used: {error}") from None
    if kinds := options.resolve_annotator_kinds(batch.annotator.values):
        defaults = batch.annotator_kind.to_list() if batch.annotator_kind is not None else [None] * len(batch)
        values = map(kinds.get, batch.annotator.to_list(), defaults, strict=True)
        batch.annotator_kind = EncodedColumn.from_values(values)


def check_batch(batch: Batch, options: ReadOptions) -> list[str]:
    """Raise InvalidInputError if ``batch`` is ambiguous. Return warnings that a project's settings can still fix."""
    warnings = [*_check_annotator_ids(batch, options), *_check_groups(batch, options)]
    if warnings and not options.questions:
        raise InvalidInputError(warnings[0])
    for code, rows in [(MISSING_CODE, slice(None))] if batch.question is None else group_rows(batch.question.codes):
        name = None if batch.question is None or code == MISSING_CODE else batch.question.values[code]
        if options.question and name not in (None, options.question) and not options.questions:
            continue
        labels, scale = batch.label, options.get_scale(name)
        if not isinstance(rows, slice):
            labels = EncodedColumn(labels.values, labels.codes[rows]).drop_unused_values()
        if scale.is_numeric or (scale.has_ordered_categories and not options.declared_categories):
            _check_missing_codes(labels, options)
        elif (
            scale.is_structured
            or any(map(is_object_cell, labels.values))
            or any(map(has_nested_members, labels.values))
        ):
            continue
        elif not options.declared_categories and not scale.is_multi_category:
            _check_rankings(labels, batch.item.codes[rows], options)
            annotators = EncodedColumn(batch.annotator.values, batch.annotator.codes[rows])
            _check_shared_labels(labels, annotators, batch.item.codes[rows])
    if final_names := [name for name in batch.annotator.values[: limits.PAGE] if is_final_label(name)]:
        cause = Message("Settled labels that count as a person's raise agreement.")
        warnings.append(Message(t"The annotators include {format_names(final_names)}. {cause}"))
    return warnings


def _check_annotator_ids(batch: Batch, options: ReadOptions) -> list[str]:
    declared: set[str] = set()
    if batch.annotator_kind is not None:
        declared.update(take_column_rows(batch.annotator, get_filled_mask(batch.annotator_kind).nonzero()[0]).values)
    variants, warnings = defaultdict(list), list[str]()
    for name in batch.annotator.values:
        if not _VOTER_ID.search(name):
            normalized_id, is_model_name = classify_annotator_id(name)
            variants[normalized_id].append(name)
            if is_model_name and name not in declared:
                advice = Message(t"Use `model={name}` to leave it out of the humans' agreement, or `human={name}`.")
                warnings.append(Message(t"The annotator {name!r} is named like a model. {advice}"))
    for names in variants.values():
        if (
            len(names) > 1
            and len(undeclared := sorted((id for id in names if not options.get_declared_kind(id)), key=len)) > 1
        ):
            shortest, other = undeclared[:2]
            advice = Message(t"Use `alias={other}:{shortest}` if they are one person, or `human={other}` if not.")
            raise InvalidInputError(
                t"The annotators {format_names(names)} differ only by case, spacing or a copy suffix. {advice}"
            )
    return warnings[:5]


def _check_groups(batch: Batch, options: ReadOptions) -> list[str]:
    groups = [] if batch.group is None or "group" in options.columns else batch.group.values
    if not 0 < len(groups) < _MIN_GROUPS or len(batch.item.values) < _MIN_GROUP_SIZE * len(groups):
        return []
    advice = Message("For study conditions use `strata=group`; for clusters of related items, `column=group:group`.")
    names = format_names(groups)
    return [Message(t"The column 'group' has only the values {names}, and so few clusters widen intervals. {advice}")]


def _check_missing_codes(labels: EncodedColumn, options: ReadOptions) -> None:
    if options.keep_outliers or len(labels.values) > 2 * _MAX_SCALE_POINTS or len(labels) < 2 * _MIN_LABELS:
        return
    numbers = set(parse_numbers(labels.values, options))
    codes = {value for value in numbers if _MISSING_VALUE_CODE.fullmatch(f"{value:g}")}
    if len(scores := numbers - codes) > 1:
        low, high = min(scores), max(scores)
        for code in sorted(codes):
            if code >= 2 * high - low or code <= 2 * low - high or (code < 0 < low):
                raise InvalidInputError(
                    t"The label {code:g} lies far outside the others, {low:g} to {high:g}. "
                    t"If it stands for no label, use `missing={code:g}`; if it is a score, `keep_outliers=true`."
                )


def _check_rankings(labels: EncodedColumn, items: Array, options: ReadOptions) -> None:
    """Lists of one length, or with the same members throughout each item, are rankings if their order varies."""
    lists = labels.values
    if options.scale or not lists or not all(isinstance(value, tuple) and len(value) > 1 for value in lists):
        return
    sets = EncodedColumn.from_values(map(frozenset, lists))
    rows = labels.codes != MISSING_CODE
    pair_count = len(find_unique(items[rows].astype(np.int64) << 32 | sets.codes[labels.codes[rows]]))
    has_fixed_length = len(set(map(len, lists))) == 1
    if len(sets.values) < len(lists) and (has_fixed_length or pair_count == len(find_unique(items[rows]))):
        advice = Message("Use `scale=ranking`, or `scale=multilabel` if their order means nothing.")
        raise InvalidInputError(t"The labels seem to be rankings, such as {list(lists[0])!r:.80}. {advice}")


def _check_shared_labels(labels: EncodedColumn, annotators: EncodedColumn, items: Array) -> None:
    """Reject annotators that share items with the others but no label value."""
    if len(annotators.values) < 2 or not 3 < len(labels.values) <= _MAX_SCALE_POINTS:
        return
    values = [get_category_key(value) if isinstance(value, str) else value for value in labels.values]
    keys = EncodedColumn.from_values(values)
    rows = slice(None) if labels.codes.min(initial=0) != MISSING_CODE else labels.codes != MISSING_CODE
    pairs = np.multiply(annotators.codes[rows], len(values), dtype=np.int64)
    pairs += labels.codes[rows]
    annotator, label = np.divmod(find_unique(pairs), len(values))
    annotator, key = np.divmod(find_unique(annotator * len(values) + keys.codes[label]), len(values))
    is_linked, linked_count = key == np.bincount(key).argmax(), 0
    while linked_count < (linked_count := int(is_linked.sum())):
        is_linked = np.isin(annotator, annotator[np.isin(key, key[is_linked])])
    if len(find_unique(key[~is_linked])) > 1:
        is_isolated = np.isin(annotators.codes, annotator[~is_linked])
        if np.isin(items[is_isolated], items[~is_isolated & (labels.codes != MISSING_CODE)]).sum() >= _MIN_LABELS:
            isolated = is_isolated.nonzero()[0]
            names, spellings = (
                format_names(take_column_rows(column, isolated).values) for column in (annotators, labels)
            )
            advice = Message("Rename labels with `recode=OLD:NEW`, or list the categories with `category=NAME`.")
            raise InvalidInputError(t"The labels of {names} are used by no other annotator: {spellings}. {advice}")
