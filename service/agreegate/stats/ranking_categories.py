"""Agreement on the sub-questions of a ranking that involve each category."""

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.stats.ragged import combine_keys, factorize_keys
from agreegate.stats.rankings import RankingCoefficients, RankingTable
from agreegate.stats.ratings import ValueCounts


class CategoryRankingCoefficients(RankingCoefficients):
    """One subset per category. ``subsets`` has each category rank's subset index, or MISSING_CODE.

    ``counts`` has a single subset. A sub-question belongs to the subsets of both its categories.
    """

    def __init__(self, table: RankingTable, counts: ValueCounts, subsets: Array, subset_count: int) -> None:
        from scipy.sparse import csr_array

        super().__init__(table, counts)
        kind_subsets = subsets.take(np.divmod(self._questions, table.category_count))
        cell_subsets, kinds = kind_subsets.T.take(self._cells.indices, axis=0).ravel(), self._cells.indices.repeat(2)
        rows = np.arange(counts.lists.row_count).repeat(2 * np.diff(self._cells.indptr))
        if kind_subsets.min(initial=0) == MISSING_CODE:
            cells = np.flatnonzero(cell_subsets != MISSING_CODE)
            rows, kinds, cell_subsets = rows.take(cells), kinds.take(cells), cell_subsets.take(cells)
        keys, rows = factorize_keys(
            combine_keys(rows, cell_subsets, subset_count), counts.lists.row_count * subset_count
        )
        self._cells = csr_array((np.ones(len(rows)), (rows, kinds)), (len(keys), len(self._questions)))
        self._source_rows, row_subsets = np.divmod(keys, subset_count)
        sample = counts.sample.take_rows(self._source_rows, row_subsets, subset_count)
        self._counts = counts.take_rows(self._source_rows, sample)

    def find_disputed_rows(self) -> Array:
        """Return the rows of the original ``counts`` that dispute a sub-question of a listed category."""
        rows: Array = self._source_rows[self._observed > 0]
        return rows
