"""Sparse matrices, without importing SciPy's at start-up."""

from typing import Any

import numpy as np

from agreegate.core.arrays import Array

type SparseMatrix = Any  # a scipy.sparse.csr_array


def build_matrix(values: Array, columns: Array, offsets: Array, column_count: int) -> SparseMatrix:
    """Return the CSR matrix with these arrays."""
    from scipy.sparse import csr_array  # slow to import, and the overall report does not need it

    arrays = values.astype(float, copy=False), columns.astype(np.int32, copy=False), offsets.astype(np.int32)
    return csr_array(arrays, (len(offsets) - 1, column_count))


def build_column(values: Array) -> SparseMatrix:
    return build_matrix(values, np.zeros(len(values), np.int32), np.arange(len(values) + 1), 1)


def join_columns(*matrices: SparseMatrix) -> SparseMatrix:
    from scipy.sparse import hstack

    return hstack(matrices, "csr")
