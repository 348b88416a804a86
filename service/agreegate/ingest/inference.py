"""Infers questions and guideline versions from labels, when no project declares them."""

import math
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.text import as_name
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.questions import Question
from agreegate.domain.scales import DEFAULT_SCALE, SCALES, get_scale_class
from agreegate.domain.scales.multilabel import MultilabelScale
from agreegate.ingest.batch import Batch
from agreegate.ingest.connectors.events import EventBatch, find_hidden_controls
from agreegate.ingest.files.cell_parser import PLACEHOLDERS, SEPARATORS, get_category_key, normalize_text, split_members
from agreegate.ingest.files.raw_cells import format_raw_cell
from agreegate.ingest.files.structured_cells import has_nested_members, is_object_cell
from agreegate.ingest.files.table import mask_column, take_column_rows

_FRACTION = re.compile(r"-?\d+\.\d+")
_CATEGORY_ADVICE = Message("Otherwise give each `category=NAME`.")
_MAX_SCALE_POINTS = 101
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def infer_question(
    name: str, cells: list[Any], scale: str | None, categories: tuple[str, ...], notes: list[str]
) -> Question:
    """Return the question for the label values ``cells``. The default scale is nominal, or multi-label for lists."""
    if scale not in (None, *SCALES):
        raise InvalidInputError(t"There is no scale {scale!r}; there are {format_names(SCALES)}.")
    if get_scale_class(scale).is_numeric:
        if categories:
            raise InvalidInputError(t"A question on the {scale} scale takes numbers, not categories.")
        return Question(name, scale or "")
    if any(is_object_cell(cell) or has_nested_members(cell) for cell in cells):
        raise InvalidInputError(t"Labels for {name!r} are objects or rankings, which the {scale} scale does not take.")
    if scale is None and any(isinstance(cell, tuple) and len(cell) != 1 for cell in cells):
        scale = MultilabelScale.name  # no other scale takes a list
        notes.append(Message(t"Labels for {name!r} are lists, so it is read as multi-label."))
    if categories:
        return Question(name, scale or DEFAULT_SCALE, validate_categories(categories))
    is_multi, is_ordinal = get_scale_class(scale).is_multi_category, get_scale_class(scale).has_ordered_categories
    members = {text for cell in cells for text in (split_members(cell) if is_multi or type(cell) is tuple else [cell])}
    is_unsplit = is_multi and members <= set(cells) | {"[]"}
    if is_unsplit and (recurring := _find_recurring_members(map(SEPARATORS.split, members))):
        members = recurring
        notes.append(Message(t"Labels for {name!r} are split at commas and semicolons. {_CATEGORY_ADVICE}"))
    if scale is None and ("[]" in members or _find_recurring_members(map(split_members, members))):
        advice = Message("For several in a cell, use `scale=multilabel`.")
        notes.append(Message(t"Each label for {name!r} is read as one category. {advice}"))
    seen = list_categories(members)
    if scale is None and len(seen) > 1 and all(">" in category or "=" in category for category in seen):
        notes.append(Message(t"If the labels for {name!r} are rankings, use `scale=ranking`."))
    placeholders = sorted(PLACEHOLDERS.intersection(seen))
    for text in placeholders:
        notes.append(Message(t"{text!r} counts as a category. If it stands for no label, use `missing={text}`."))
    are_numbers = all(_NUMBER.fullmatch(normalize_text(category)) for category in seen)
    if is_ordinal and not are_numbers:
        advice = Message("Give each in turn with `category=NAME`.")
        if placeholders:
            advice = Message("Give each in turn with `category=NAME`, and what is no label with `missing=TEXT`.")
        raise InvalidInputError(t"An ordinal scale needs the order of {format_names(seen)}. {advice}")
    if scale is None and are_numbers and len(seen) > 2:
        advice = Message("For near misses to count, use `scale=ordinal` or `scale=interval`.")
        notes.append(Message(t"The numbers for {name!r} are read as unordered categories. {advice}"))
    ordered = sorted(seen, key=lambda category: float(normalize_text(category))) if are_numbers else seen
    if is_ordinal:
        ordered = _fill_scale(name, ordered, notes)
    return Question(name, scale or DEFAULT_SCALE, tuple(ordered))


def validate_categories(categories: tuple[str, ...]) -> tuple[str, ...]:
    try:
        declared = tuple(as_name(category) for category in categories)
    except ValueError as error:
        raise InvalidInputError(t"A category cannot be used: {error}") from None
    if len(set(declared)) < len(declared):
        raise InvalidInputError("A category is named twice.")
    return declared


def group_cells_by_question(batch: Batch) -> dict[str, list[Any]]:
    """Return the distinct labels and gold labels of each question."""
    columns = [column for column in (batch.label, batch.gold) if column is not None]
    if batch.question is None or not batch.question.values:
        return {"label": [cell for column in columns for cell in column.values]}
    if len(batch.question.values) > limits.QUESTIONS:
        advice = Message("If that column holds something else, leave it out with `column=question:`.")
        raise InvalidInputError(t"The column of questions has more than {limits.QUESTIONS} names. {advice}")
    codes = batch.question.codes
    is_unnamed = codes == MISSING_CODE
    rows = {name: ((codes == code) | is_unnamed).nonzero()[0] for code, name in enumerate(batch.question.values)}
    return {name: [cell for column in columns for cell in take_column_rows(column, rows[name]).values] for name in rows}


def group_cells_by_control(
    event_batches: list[EventBatch], structured_names: Iterable[str], only_name: str | None
) -> dict[str, list[Any]]:
    """Return the distinct values of each control, or of ``only_name`` alone. A structured control has none."""
    seen: dict[str, set[Any]] = {}
    tasks = (task for event_batch in event_batches for task in event_batch.tasks)
    distinct = {repr(entry.answers): entry.answers for task in tasks for entry in task.annotations if not entry.skipped}
    for values in distinct.values():
        for name, value in values.items():
            if isinstance(cell := format_raw_cell(value), str | tuple) and cell and not has_nested_members(cell):
                seen.setdefault(name, set()).add(cell if isinstance(cell, tuple) else (cell,))
    seen |= {name: set() for name in structured_names}
    if not seen:
        raise InvalidInputError("The export has no choices, ratings or numbers.")
    if only_name is None:
        return {name: list(cells) for name, cells in seen.items()}
    if only_name not in seen:
        raise InvalidInputError(t"There is no question {only_name!r}; there are {format_names(seen)}.")
    return {only_name: list(seen[only_name])}


def filter_control(event_batches: list[EventBatch], only_name: str) -> None:
    """Remove every control but ``only_name`` from the tasks. An annotation on which it was hidden becomes a skip."""
    for batch_index, event_batch in enumerate(event_batches):
        tasks = list(event_batch.tasks)
        for task in tasks:
            for index, annotation in enumerate(task.annotations):
                values = {name: value for name, value in annotation.answers.items() if name == only_name}
                is_hidden = only_name in find_hidden_controls(event_batch.visibility or {}, annotation.answers)
                is_skipped = annotation.skipped or (is_hidden and not any(values.values()))
                task.annotations[index] = replace(annotation, answers=values, other_controls=(), skipped=is_skipped)
        # The conditions of ``visibility`` name the removed controls.
        event_batches[batch_index] = replace(event_batch, tasks=tasks, visibility=None, control_names=None)


def filter_question(batch: Batch, name: str) -> None:
    """Mask the labels of every question but ``name``. The item attributes in their rows remain."""
    if batch.question is None:
        return
    if name not in batch.question.values:
        raise InvalidInputError(t"There is no question {name!r}; there are {format_names(batch.question.values)}.")
    mask = batch.question.codes == batch.question.values.index(name)
    _mask_labels(batch, mask)
    batch.question = EncodedColumn.from_constant(name, len(batch))


def filter_questions(batch: Batch, names: Container[str]) -> None:
    """Mask the labels of the questions that inference has left out of ``names``."""
    if batch.question is not None and not all(flags := [int(name in names) for name in batch.question.values]):
        mask = batch.question.map_codes(flags, 1) == 1
        _mask_labels(batch, mask)
        batch.question = mask_column(batch.question, mask)


def _mask_labels(batch: Batch, mask: Array) -> None:
    for field in ("annotator", "label", "gold"):
        if (column := getattr(batch, field)) is not None:
            setattr(batch, field, mask_column(column, mask))


def list_versions(batch: Batch) -> list[str]:
    """Return the guideline versions that rows name, oldest first: by their first label, or else by number."""
    guideline = batch.guideline
    if guideline is None or not guideline.values:
        return ["v1"]
    if len(guideline.values) > limits.QUESTIONS:
        raise InvalidInputError(
            "The column of guideline versions holds too many. Leave it out with `column=guideline:`."
        )
    times = np.full(len(batch), MISSING_TIMESTAMP) if batch.labeled_at is None else batch.labeled_at
    codes = guideline.codes
    first = {name: int(times[codes == code].min()) for code, name in enumerate(guideline.values) if code in codes}
    return sorted(first, key=lambda version: (first[version], re.sub(r"\d+", lambda n: n[0].zfill(20), version)))


def _fill_scale(name: str, categories: list[str], notes: list[str]) -> list[str]:
    """Add the unused points between ascending numeric ``categories``, since weights depend on the ranks.

    >>> _fill_scale("q", ["1", "2", "4"], []), _fill_scale("q", ["0", "0.5", "1.5"], [])
    (['1', '2', '3', '4'], ['0', '0.5', '1', '1.5'])
    """
    spellings = {Fraction(normalize_text(category)): category for category in categories}
    if len(spellings) < max(3, len(categories)):
        return categories
    low, denominator = min(spellings), math.lcm(*(point.denominator for point in spellings))
    step = Fraction(math.gcd(*(int((point - low) * denominator) for point in spellings)), denominator)
    point_count = int((max(spellings) - low) / step) + 1
    if point_count == len(categories):
        return categories
    if point_count > _MAX_SCALE_POINTS:
        advice = Message("Give each point in turn with `category=NAME`, or use `scale=interval`.")
        raise InvalidInputError(t"The ordinal labels {format_names(categories)} are unevenly spaced. {advice}")
    points = [spellings.get(point := low + index * step, f"{float(point):.15g}") for index in range(point_count)]
    unused = format_names(point for point in points if point not in categories)
    notes.append(Message(t"The scale of {name!r} includes the unused points {unused}. {_CATEGORY_ADVICE}"))
    return points


def _find_recurring_members(cells: Iterable[Sequence[str]]) -> set[str]:
    """Return the members of distinct ``cells`` if any recurs, as categories in different combinations do."""
    members = [member for cell in cells for member in cell if member]
    return set(members) if len(set(members)) < len(members) else set()


def list_categories(texts: Iterable[str]) -> list[str]:
    """Return one spelling per category. Raises InvalidInputError if two differ only in case or a suffix."""
    spellings: dict[str, dict[tuple[str, int], str]] = {}
    for text in sorted(texts, key=len, reverse=True):
        try:
            name = as_name(text)
        except ValueError:
            continue  # rejected later, with its line number
        normalized = normalize_text(name)
        # 1.0 is 1, but 1.10 may be the code after 1.9.
        variant_key = normalized, len(name) * bool(_FRACTION.fullmatch(normalized))
        spellings.setdefault(get_category_key(name), {})[variant_key] = name
        if len(spellings) > limits.CATEGORIES:
            raise InvalidInputError(
                t"There are more than {limits.CATEGORIES:,} different labels. For numbers use `scale=interval`."
            )
    for variants in spellings.values():
        if len(variants) > 1:
            raise InvalidInputError(
                t"The labels {format_names(sorted(variants.values()))} differ only in case or in their ending. "
                t"List the categories with `category=NAME`: one spelling to merge them, or each to keep them apart."
            )
    return sorted(name for variants in spellings.values() for name in variants.values())
