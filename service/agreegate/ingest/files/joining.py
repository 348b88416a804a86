"""Concatenates several tables' batches. Items are joined by id, so row order is irrelevant."""

import re
from typing import Any

import numpy as np

from agreegate.core.arrays import MISSING_CODE, EncodedColumn
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.ingest.batch import OPTIONAL_COLUMNS, Batch
from agreegate.ingest.files.cell_parser import normalize_text
from agreegate.ingest.files.table import concatenate_columns, replace_values

_FULL_WIDTH = re.compile("[！-～]")
_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_COLUMNS = ("item", "annotator", "label", *OPTIONAL_COLUMNS)


def join_batches(batches: list[Batch], origins: list[str]) -> Batch:
    batch = concatenate_batches(batches, origins)
    batch.item, batch.annotator = _normalize_width(batch.item), _normalize_width(batch.annotator)
    return batch


def _normalize_width(column: EncodedColumn) -> EncodedColumn:
    """Merge an id in full-width characters with its ASCII form, if other rows have that form."""
    text = "".join(column.values)
    if text.isascii() or not _FULL_WIDTH.search(text):
        return column
    known = set(column.values)
    names = [ascii_name if (ascii_name := name.translate(_TO_ASCII)) in known else name for name in column.values]
    return replace_values(column, names)


def concatenate_batches(batches: list[Batch], origins: list[str]) -> Batch:
    if len(batches) == 1:
        batches[0].origin = EncodedColumn.from_constant(origins[0], len(batches[0])) if origins[0] else None
        return batches[0]
    sizes = list(map(len, batches))

    def join_columns(chunks: list[EncodedColumn | None]) -> EncodedColumn:
        pairs = zip(chunks, sizes, strict=True)
        return concatenate_columns(chunk or EncodedColumn.from_constant(None, size) for chunk, size in pairs)

    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        if any(getattr(batch, name) is not None for batch in batches):
            columns[name] = join_columns([getattr(batch, name) for batch in batches])
    for name, default in (("trial", 1), ("labeled_at", MISSING_TIMESTAMP), ("line", 0)):
        chunks = [getattr(batch, name) for batch in batches]
        if any(chunk is not None for chunk in chunks):
            pairs = zip(chunks, sizes, strict=True)
            columns[name] = np.concat([np.full(size, default) if chunk is None else chunk for chunk, size in pairs])
    keys = dict.fromkeys(key for batch in batches for key in batch.strata)
    strata = {key: join_columns([batch.strata.get(key) for batch in batches]) for key in keys}
    origin = EncodedColumn.from_values(origins)
    return Batch(**columns, strata=strata, origin=EncodedColumn(origin.values, origin.codes.repeat(sizes)))


def collect_warnings(batch: Batch) -> list[str]:
    """Return notes on item ids that may not identify the items."""
    notes: list[str] = []
    names = batch.annotator.values
    if batch.text and len(names) > 1 and len(batch.item.values) == len(batch) >= 2 * len(batch.text.values) > 0:
        advice = Message("To join labels by their text, use `column=item:text`.")
        notes.append(Message(t"No id occurs twice, though the texts do. {advice}"))
    if reused := find_reused_ids(batch):
        ids = format_names(reused, 5)
        notes.append(Message(t"Some ids stand for more than one text, yet each counts as one item: {ids}."))
    return notes


def find_reused_ids(batch: Batch) -> list[str]:
    """Return the ids of items with conflicting texts, as when one worksheet was sorted without its id column."""
    if batch.text is None:
        return []
    rows = (batch.text.codes != MISSING_CODE).nonzero()[0]
    item, text = batch.item.codes[rows], batch.text.codes[rows]
    last = np.full(len(batch.item.values), MISSING_CODE)
    last[item] = text
    differs = text != last[item]
    texts, pairs = batch.text.values, zip(item[differs].tolist(), text[differs].tolist(), strict=True)
    reused = {code for code, other in pairs if not is_same_text(texts[other], texts[last[code]])}
    return [batch.item.values[code] for code in sorted(reused)]


def reject_row_numbers(batch: Batch) -> None:
    """Ids that only number each file's rows would join labels by row order."""
    if 2 * len(find_reused_ids(batch)) > max(len(batch.item.values), 2):
        advice = Message("Join by text with `column=item:HEADER`, or ignore the texts with `column=text:`.")
        raise InvalidInputError(
            t"Most ids stand for more than one text, as if they only numbered each file's rows. {advice}"
        )


def is_same_text(first: str, other: str) -> bool:
    return first == other or normalize_text(first) == normalize_text(other)
