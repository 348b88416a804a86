"""Two annotators' cross table, from a file or from the calculator."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import Array, EncodedColumn, find_unique
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.ingest.files import headers
from agreegate.ingest.files.cell_parser import casefold_text, normalize_text
from agreegate.ingest.files.margins import find_margins
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import (
    Table,
    check_size,
    concatenate_columns,
    get_filled_mask,
    take_column_rows,
    take_values,
)

_FREQUENCY_HEADERS = ("freq", "frequency", "count", "n", "频数", "数量")
_PIVOT_MISSING = ("(blank)", "(空白)")
_MAX_CATEGORIES = 1_000
_MAX_CAPTION_ROWS = 4


class CrossTable(NamedTuple):
    row_names: list[str]
    column_names: list[str]
    counts: Array
    row_indices: list[int]  # in the parsed rows
    total_row: str | None  # the heading of the row that was dropped as totals
    total_column: str | None
    unpaired_count: int  # items under a pivot table's "(blank)"


def read_cross_table(table: Table, options: ReadOptions) -> Table | None:
    """Return a row per label if ``table`` counts two annotators' pairs of labels."""
    if len(table.header) < 2:
        return None
    fields = headers.find_named_fields(table.header, options)
    if not fields and (expanded := _read_pair_counts(table)) is not None:
        return expanded
    if "item" in fields or max(len(table), len(table.header)) > _MAX_CATEGORIES:
        return None
    columns = [[str(cell or "") for cell in cells.column.to_list()] for cells in table.cells]
    try:
        cross = parse_cross_table([table.header, *zip(*columns, strict=True)], options.declared_categories)
    except InvalidInputError as error:
        table.raise_invalid_input(error.detail)
    if cross is None:
        return None
    row, column = np.divmod(np.arange(cross.counts.size), cross.counts.shape[1])
    first, second = take_values(cross.row_names, row), take_values(cross.column_names, column)
    line = table.line[np.array(cross.row_indices) - 1][row]
    pairs = _expand_pairs(first, second, cross.counts.ravel(), line, ["A", "B"])
    expanded = table.to_long_table(*pairs, Message("Read a count table: annotator A down, annotator B across."))
    for heading in dict.fromkeys(filter(None, (cross.total_row, cross.total_column))):
        expanded.add_note(t"Skipped {heading!r} as totals: it equals the sum of the other categories.")
    if cross.unpaired_count:
        expanded.add_note(t"Items skipped because a label is blank: {cross.unpaired_count:,}.")
    expanded.ignored += filter(None, [cross.total_column])
    return expanded


def parse_cross_table(rows: Sequence[Sequence[str]], categories: Collection[str] = ()) -> CrossTable | None:
    """Parse rows of equal length whose first column and header name mostly the same categories, or return None.

    Rows above the header may hold two cells at most, as a pivot table's filters and captions do.
    A heading in ``categories`` is never read as totals. Raises InvalidInputError if totals do not add up.

    >>> cross = parse_cross_table([["", "a", "b", "Σ"], ["a", "7", "", "7"], ["b", "1", "4", "5"]])
    >>> cross.counts.tolist(), cross.total_column
    ([[7, 0], [1, 4]], 'Σ')
    """
    for index, header in enumerate(rows[: _MAX_CAPTION_ROWS + 1]):
        if (cross := _parse_below_header(rows, index, categories)) is not None:
            return cross
        if sum(map(bool, header)) > 2:
            break
    return None


def parse_count(cell: str) -> int | None:
    """Return the non-negative integer in ``cell``, 0 if it is empty, and otherwise None.

    >>> parse_count("1,200"), parse_count(""), parse_count("1,2")
    (1200, 0, None)
    """
    first, *groups = normalize_text(cell).removesuffix(".0").split(",")
    digits = "".join([first, *groups]) or "0"
    return int(digits) if digits.isdecimal() and len(digits) < 13 and all(len(g) == 3 for g in groups) else None


def _parse_below_header(rows: Sequence[Sequence[str]], header: int, categories: Collection[str]) -> CrossTable | None:
    # A row without counts is skipped: pandas writes the name of the index on one.
    row_indices = [i for i in range(header + 1, len(rows)) if any(rows[i][1:])]
    column_indices = [j for j in range(1, len(rows[header])) if any(rows[i][j] for i in row_indices)]
    cells = [[parse_count(rows[i][j]) for j in column_indices] for i in row_indices]
    if not cells or any(None in row for row in cells):
        return None
    row_titles = _strip_annotator_prefix([rows[i][0] for i in row_indices])
    column_titles = _strip_annotator_prefix([rows[header][j] for j in column_indices])
    if set(map(casefold_text, filter(None, row_titles))).isdisjoint(map(casefold_text, column_titles)):
        return None
    counts = np.array(cells, np.int64)
    margins = find_margins(counts, row_titles, column_titles, categories)
    body_rows = [i for i in range(len(row_titles)) if i != margins.row]
    body_columns = [j for j in range(len(column_titles)) if j != margins.column]
    kept_rows = [i for i in body_rows if row_titles[i] not in _PIVOT_MISSING]
    kept_columns = [j for j in body_columns if column_titles[j] not in _PIVOT_MISSING]
    row_names, column_names = [row_titles[i] for i in kept_rows], [column_titles[j] for j in kept_columns]
    row_keys, column_keys = set(map(casefold_text, row_names)), set(map(casefold_text, column_names))
    all_keys = row_keys | column_keys
    if not all_keys or "" in all_keys or 2 * len(row_keys & column_keys) < len(all_keys):
        return None
    if margins.error:
        raise InvalidInputError(margins.error)
    paired = counts[np.ix_(kept_rows, kept_columns)]
    return CrossTable(
        row_names,
        column_names,
        paired,
        [row_indices[i] for i in kept_rows],
        None if margins.row is None else row_titles[margins.row],
        None if margins.column is None else column_titles[margins.column],
        int(counts[np.ix_(body_rows, body_columns)].sum() - paired.sum()),
    )


def _strip_annotator_prefix(names: list[str]) -> list[str]:
    """Turn "Ana: yes" and "Ana: no" into "yes" and "no". One heading, that of the totals, may lack the prefix."""
    splits = [name.partition(": ") for name in names]
    prefixes = [prefix for prefix, _, category in splits if category]
    is_shared = len(set(prefixes)) == 1 and len(prefixes) >= max(2, len(names) - 1)
    return [category or prefix for prefix, _, category in splits] if is_shared else names


def _read_pair_counts(table: Table) -> Table | None:
    """Read a row per pair of labels with its frequency, which is how R and pandas save a cross table."""
    titles = table.header[not table.header[0] : -1]
    if len(titles) != 2 or len(set(titles)) < 2 or table.get_key(-1) not in _FREQUENCY_HEADERS:
        return None
    first, second, frequency = (cells.column for cells in table.cells[-3:])
    rows = (get_filled_mask(first) & get_filled_mask(second)).nonzero()[0]
    frequency = take_column_rows(frequency, rows)
    counts = [parse_count(str(value)) for value in frequency.values]
    is_unique = len(find_unique(first.codes[rows].astype(int) << 32 | second.codes[rows])) == len(rows)
    if not len(rows) or None in counts or not is_unique or set(first.values).isdisjoint(second.values):
        return None
    row_counts = frequency.map_codes([count or 0 for count in counts], 0)
    first, second = take_column_rows(first, rows), take_column_rows(second, rows)
    note = Message(t"Read {table.header[-1]!r} as the number of items with each pair of labels.")
    return table.to_long_table(*_expand_pairs(first, second, row_counts, table.line[rows], titles), note)


def _expand_pairs(
    first: EncodedColumn, second: EncodedColumn, counts: Array, line: Array, annotators: list[str]
) -> tuple[list[EncodedColumn], Array]:
    check_size(2 * int(counts.sum()))
    pair = np.arange(len(counts)).repeat(counts)
    stacked = concatenate_columns([first, second])
    label = EncodedColumn(stacked.values, stacked.codes[np.column_stack((pair, len(counts) + pair)).ravel()])
    items = EncodedColumn([f"count-{number + 1}" for number in range(len(pair))], np.arange(len(pair)).repeat(2))
    return [items, EncodedColumn(annotators, np.tile([0, 1], len(pair))), label], line[pair].repeat(2)
