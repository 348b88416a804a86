"""Finds the unread columns of an item file that probably hold strata."""

from agreegate.ingest.files.column_profiles import is_free_text
from agreegate.ingest.files.headers import assign_fields
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Table, get_filled_mask

_MAX_STRATUM_VALUES = 100


def find_stratum_candidates(table: Table, options: ReadOptions) -> list[str]:
    """Return the headers that name no field and whose column has a few short values that repeat."""
    headers, used_indices = [], set(assign_fields(table, options).values())
    for index, header in enumerate(table.header):
        if header and ":" not in header and index not in used_indices:
            column = table.get_column(index)
            has_repeats = len(column.values) < get_filled_mask(column).sum()
            is_text = all(isinstance(value, str) for value in column.values)
            if has_repeats and is_text and len(column.values) <= _MAX_STRATUM_VALUES and not is_free_text(column):
                headers.append(header)
    return headers
