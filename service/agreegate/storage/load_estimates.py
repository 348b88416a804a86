"""Estimates the memory that loading a project takes, for the admission of heavy jobs."""

from sqlalchemy import Connection, func, select

from agreegate.core.limits import MIB
from agreegate.storage import tables
from agreegate.storage.cached_projection import Head, has_many_rows
from agreegate.storage.log_range import LogRange, select_committed

TEMPORARY_BYTES = 16 * MIB  # the arrays of loading or counting one page of rows
_BYTES_PER_ROW, _BYTES_PER_CHARACTER = 32, 2
_SAMPLE_ROWS = 1_000
_TEXT_COLUMNS = (tables.items.c.key, tables.item_facts.c.value, tables.answers.c.value)


def estimate_load_bytes(db: Connection, head: Head) -> int:
    """Return the peak memory of loading and counting the log up to ``head``, or 0 if the log is short."""
    if not has_many_rows(db, head):
        return 0
    parameters = LogRange(db, head.project_id, 1, head.position).parameters
    row_count = db.execute(select_committed(tables.labels, func.count()), parameters).scalar_one()
    byte_count = TEMPORARY_BYTES + _BYTES_PER_ROW * int(row_count)
    for column in _TEXT_COLUMNS:
        row_count = db.execute(select_committed(column.table, func.count()), parameters).scalar_one()
        sample = select_committed(column.table, func.length(column).label("length")).limit(_SAMPLE_ROWS).subquery()
        mean_length = db.scalar(select(func.avg(sample.c.length)), parameters) or 0
        byte_count += int(row_count * (_BYTES_PER_ROW + _BYTES_PER_CHARACTER * mean_length))
    return byte_count
