"""Finds a cross table's row and column of totals by their arithmetic."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.ingest.files.cell_parser import casefold_text

# These only make a wrong sum an error, or resolve a table of one category. "All" can be a category.
_TOTAL_HEADINGS = {"total", "totals", "sum", "grand total", "row total", "column total", "σ", "∑"}
_TOTAL_HEADINGS |= {"合计", "总计", "总数", "总和"}


class Margins(NamedTuple):
    row: int | None  # index of the totals
    column: int | None
    error: str | None  # set if they appear to be totals, but do not add up


class _Candidate(NamedTuple):
    """The first or last row of a matrix, compared with the sum of its other rows."""

    offset: int
    heading: str
    match_count: int  # cells that equal a non-zero sum
    mismatch_count: int
    addend_count: int  # other rows that are not all zero

    @property
    def key(self) -> str:
        return casefold_text(self.heading).rstrip(": ")

    @property
    def has_total_heading(self) -> bool:
        return self.key in _TOTAL_HEADINGS


def find_margins(
    counts: Array, row_names: Sequence[str], column_names: Sequence[str], categories: Collection[str] = ()
) -> Margins:
    """Find the totals in ``counts``, of shape (row_count, column_count). A heading in ``categories`` is never totals.

    >>> find_margins(np.array([[7, 2, 9], [3, 8, 11], [10, 10, 20]]), ["a", "b", "Σ"], ["a", "b", "Σ"])
    Margins(row=2, column=2, error=None)
    >>> find_margins(np.array([[7, 2, 1], [3, 8, 0], [1, 1, 20]]), ["a", "b", "All"], ["a", "b", "All"])
    Margins(row=None, column=None, error=None)
    """
    declared = set(map(casefold_text, categories))
    rows, columns = _list_candidates(counts, row_names, declared), _list_candidates(counts.T, column_names, declared)
    # A heading on both axes must add up on both, or it is a category.
    row_keys, column_keys = set(map(casefold_text, row_names)), set(map(casefold_text, column_names))
    pairs = [(row, column) for row in rows for column in columns if row.key == column.key]
    both = next((pair for pair in pairs if _is_margin(*pair)), None)
    row, column = both or (
        next((edge for edge in rows if casefold_text(edge.heading) not in column_keys and _is_margin(edge)), None),
        next((edge for edge in columns if casefold_text(edge.heading) not in row_keys and _is_margin(edge)), None),
    )
    error = None
    if invalid := next((edge for edge in (row, column) if edge and edge.mismatch_count), None):
        name = repr(invalid.heading) if invalid.heading else Message("The unnamed row or column")
        error = Message(t"{name} looks like totals, but is not the sum of the other counts. Correct it or remove it.")
    return Margins(None if row is None else row.offset, None if column is None else column.offset, error)


def _list_candidates(counts: Array, names: Sequence[str], declared: set[str]) -> list[_Candidate]:
    candidates = []
    for index in (len(counts) - 1, 0) if len(counts) > 1 else ():
        if casefold_text(names[index]) not in declared:
            others = np.delete(counts, index, axis=0)
            is_sum = counts[index] == others.sum(axis=0)
            match_count, addend_count = int((is_sum & (counts[index] > 0)).sum()), int(others.any(axis=1).sum())
            candidates.append(_Candidate(index, names[index], match_count, int((~is_sum).sum()), addend_count))
    return candidates


def _is_margin(*candidates: _Candidate) -> bool:
    """Accept half of the cells mismatching at most, so that totals with a typing error are not read as a category."""
    if any(edge.has_total_heading for edge in candidates):
        return True
    match_count = sum(edge.match_count for edge in candidates)
    mismatch_count = sum(edge.mismatch_count for edge in candidates)
    # A dominant first category often matches by chance, so totals that come first must be exact.
    tolerance = match_count - len(candidates) + 1 if all(edge.offset for edge in candidates) else 0
    return match_count > 0 and mismatch_count <= tolerance and any(edge.addend_count > 1 for edge in candidates)
