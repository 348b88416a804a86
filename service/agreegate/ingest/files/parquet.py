"""Parquet, through Arrow."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from agreegate.core import limits
from agreegate.core.errors import TooLargeError
from agreegate.ingest.files.arrow_buffers import copy_to_arrow
from agreegate.ingest.files.table import Cells, Table, check_size, raise_invalid_input

_BATCH_ROWS = 1_024


def read_table(origin: str, content: bytes) -> Table:
    """The decoded size is checked batch by batch, because dictionary encoding makes the declared one too small."""
    batches, byte_count = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(copy_to_arrow(content)))
        metadata, header = file.metadata, [name.strip() for name in file.schema_arrow.names]
        check_size(metadata.num_rows, len(header))
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            value_count = sum(group.column(index).num_values for index in range(group.num_columns))
            _check_decoded_size(max(group.total_byte_size, 8 * value_count))
        for batch in file.iter_batches(_BATCH_ROWS):
            _check_decoded_size(byte_count := byte_count + batch.nbytes)
            batches.append(batch)
    except pa.ArrowException, OSError, UnicodeError:
        raise_invalid_input(origin, "This is not a Parquet file, or it is damaged.")
    cells = [Cells(partial(_get_cells, batches, index)) for index in range(len(header))]
    return Table(origin, header, cells, np.arange(1, sum(map(len, batches)) + 1))


def _get_cells(batches: list[Any], index: int) -> list[Any]:
    return [cell for batch in batches for cell in batch.column(index).to_pylist()]


def _check_decoded_size(byte_count: int) -> None:
    if byte_count > limits.UNPACKED_BYTES:
        raise TooLargeError(t"A Parquet file can decode to at most {limits.UNPACKED_BYTES // limits.MIB:,} MiB.")
