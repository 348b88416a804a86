"""Expands count tables to one row per counted label."""

import re

import numpy as np

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.core.errors import format_names
from agreegate.core.messages import Message
from agreegate.ingest.files import column_profiles, headers
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.cross_tables import parse_count, read_cross_table
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Table, check_size, get_filled_mask, take_values

TOTALS = {"total", "totals", "sum", "all", "grand total", "row total", "column total", "合计", "总计", "总数"}
VOTES_NOTE = Message("The votes name no annotators, so every vote counts as a new person's.")
_TOTAL_HEADER = re.compile(r"(?:total|sum|count|votes?|num|n|of|raters|annotators|ratings|合计|总计|总票?数|人数)+")
_FINAL_LABEL_HEADER = re.compile("majority|consensus|final|gold|多数|最终")
_MAX_VALUES = 10_000
_MAX_SEARCHED_COLUMNS = 200
_MIN_ROWS = 8


def read_pairs(table: Table, options: ReadOptions) -> Table | None:
    """Return a row per label if ``table`` counts two annotators' pairs of labels."""
    fields = headers.find_named_fields(table.header[1:], options) - {"item"}
    has_other_layout = options.layout or options.annotator_columns or fields
    if options.layout != "counts" and (has_other_layout or len(table.header) < 3):
        return None
    return read_cross_table(table, options)


def expand_votes(table: Table, fields: dict[str, int], options: ReadOptions) -> Table | None:
    """Return a row per label if ``table`` counts each item's votes per category. ``fields`` is updated to match."""
    is_forced = options.layout == "counts"
    if not is_forced and (options.layout or options.annotator or options.annotator_columns or "annotator" in fields):
        return None
    declared = set(map(casefold_text, options.declared_categories))
    item = fields.get("item")
    assigned = {index for index in fields.values() if casefold_text(table.header[index]) not in declared}
    unused = [index for index, title in enumerate(table.header) if title and index not in assigned]
    if item is None and casefold_text(table.header[0]) not in declared and _has_row_names(table):
        item, unused = 0, [index for index in unused if index]
    columns = {index: counts for index in unused if (counts := _parse_counts(table.get_column(index))) is not None}
    indices = _find_categories(table, columns, declared) if len(columns) > 1 else []
    if len(indices) < 2:
        if is_forced:
            table.raise_invalid_input(
                "A count table has categories or items down its first column, and whole numbers beside them."
            )
        return None
    titles, counts = [table.header[index] for index in indices], np.column_stack([columns[i] for i in indices])
    is_body = np.any([get_filled_mask(table.get_column(index)) for index in indices], axis=0)
    has_totals = item is not None and _has_totals_row(table.get_column(item), counts)
    if has_totals:
        is_body[counts.any(axis=1).nonzero()[0][-1]] = False
    if not is_forced and not _is_vote_table(table, titles, counts[is_body], declared):
        return None
    counts[~is_body] = 0
    for index in sorted(set(unused) - set(columns)):  # one mistyped count must not drop a category
        title, values = table.header[index], table.get_column(index).values
        is_mostly_counts = 2 * sum(str(value).isdecimal() for value in values) > len(values)
        if values and (casefold_text(title) in declared or is_mostly_counts):
            table.raise_invalid_input(
                t"The column {title!r} holds more than counts. Correct it, or use `ignore_column=HEADER`."
            )
    for title in titles:
        key = casefold_text(title)
        if key not in declared and (column_profiles.is_item_attribute(title) or _FINAL_LABEL_HEADER.search(key)):
            advice = Message("Leave it out with `ignore_column=HEADER`, or list the categories with `category=NAME`.")
            table.raise_invalid_input(t"The column {title!r} may not count votes. {advice}")
    table.notes += [Message("Skipped the closing row of totals.")] * has_totals
    check_size(int(counts.sum()))
    rows, positions = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(indices))
    for name in [name for name, index in fields.items() if index in indices]:
        del fields[name]
    fields |= {} if item is None else {"item": item}
    expanded = table.take_rows(rows)
    expanded.set_column(indices[0], "annotator", generate_voter_ids(expanded, fields, rows))
    expanded.set_column(indices[1], "label", take_values(titles, positions))
    for index in indices[2:]:
        expanded.set_column(index, "", EncodedColumn.from_constant(None, len(rows)))
    fields |= {"annotator": indices[0], "label": indices[1]}
    expanded.notes += [Message(t"Read each item's votes for the categories {format_names(titles)}."), VOTES_NOTE]
    return expanded


def generate_voter_ids(expanded: Table, fields: dict[str, int], rows: Array) -> EncodedColumn:
    """Return a distinct annotator for each vote. ``rows`` gives each vote's row before expansion, in order."""
    items = expanded.get_column(fields["item"]).to_list() if "item" in fields else expanded.line.tolist()
    ordinals = np.arange(1, len(rows) + 1) - rows.searchsorted(rows)
    return EncodedColumn.from_values(map("{} vote {}".format, items, ordinals.tolist(), strict=True))


def _has_totals_row(items: EncodedColumn, counts: Array) -> bool:
    rows = counts.any(axis=1).nonzero()[0].tolist()
    if len(rows) < 2:
        return False
    name, is_sum = str(items[rows[-1]]), np.array_equal(counts[rows[-1]], counts[rows[:-1]].sum(axis=0))
    return casefold_text(name) in TOTALS or (is_sum and len(rows) > 3 and not name.isdecimal())


def _has_row_names(table: Table) -> bool:
    """Return whether the first column never repeats and, should it have a header above numbers, ascends."""
    column = table.get_column(0)
    numbers = _parse_counts(column) if table.header[0] else None
    is_unique = len(column.values) == get_filled_mask(column).sum()
    return is_unique and (numbers is None or bool((np.diff(numbers) > 0).all()))


def _parse_counts(column: EncodedColumn) -> Array | None:
    counts = []
    for value in column.values[:_MAX_VALUES]:
        if (count := parse_count(str(value))) is None:
            return None
        counts.append(count)
    return column.map_codes(counts, 0).astype(np.int64) if 0 < len(counts) == len(column.values) else None


def _find_categories(table: Table, columns: dict[int, Array], declared: set[str]) -> list[int]:
    """Return the adjacent columns that sum to another, or else all that are not headed as a total."""
    indices = list(columns)
    unknown = [index for index in indices if casefold_text(table.header[index]) not in declared]
    if len(indices) <= _MAX_SEARCHED_COLUMNS and len(table) > 2:
        sums = np.cumsum([0, *(columns[index].sum() for index in indices)])
        for total in unknown:
            # Grand totals select the candidate ranges, widest first; then every row is checked.
            ranges = np.argwhere(sums[None, :] - sums[:, None] == columns[total].sum()).tolist()
            for start, end in sorted(ranges, key=lambda bounds: bounds[0] - bounds[1]):
                addends = indices[start:end]
                is_eligible = len(addends) > 1 and total not in addends
                if is_eligible and np.array_equal(sum(columns[index] for index in addends), columns[total]):
                    return addends
    totals = [index for index in unknown if _TOTAL_HEADER.fullmatch(table.get_key(index))]
    return [index for index in indices if index not in totals]


def _is_vote_table(table: Table, titles: list[str], counts: Array, declared: set[str]) -> bool:
    """Return whether ``counts`` are votes, which correlate negatively, unlike ratings. Raises if that is ambiguous."""
    if all(map(column_profiles.NUMBERED_ANNOTATOR.search, titles)):
        return False
    are_declared = set(map(casefold_text, titles)) <= declared
    totals = counts.sum(axis=1)
    is_constant = len(totals) > 2 and totals[0] > 1 and (totals == totals[0]).all() and (counts != counts[0]).any()
    if (is_constant and len(totals) >= _MIN_ROWS) or (are_declared and not all(map(str.isdecimal, titles))):
        return True
    is_anticorrelated = False
    if len(totals) >= _MIN_ROWS and counts.max() > 1 and (totals == 0).mean() < 0.1:
        columns = (table.get_column(table.header.index(title)) for title in titles[:3])
        has_zeros = (counts == 0).any() and all(get_filled_mask(column).all() for column in columns)
        samples = [(counts, 0.85), (counts > 0, 0.85)] if has_zeros else [(counts, 0.4)] * bool(counts.all())
        is_anticorrelated = any(data.sum(axis=1).var() < ratio * data.var(axis=0).sum() for data, ratio in samples)
    if is_constant or are_declared or is_anticorrelated:
        advice = Message("Say which with `layout=counts` or `layout=wide`.")
        table.raise_invalid_input(t"The numbers could be votes per category or each annotator's labels. {advice}")
    return False
