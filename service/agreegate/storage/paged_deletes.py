"""Deletes many rows in short transactions."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, select, tuple_


def delete_in_pages(
    db: Connection,
    begin_transaction: Callable[[], AbstractContextManager[Connection]],
    column: Column[Any],
    condition: ColumnElement[bool],
    page_size: int,
) -> None:
    """Delete the rows of ``column``'s table that match ``condition``, which must select one project.

    Each page is located over ``db``, outside its transaction. ``column`` follows the project's id in an index.
    """
    key = [column, *(other for other in list(column.table.primary_key)[1:] if other is not column)]
    remaining, delete = select(*key).where(condition).order_by(*key), column.table.delete().where(condition)
    while db.execute(remaining.limit(1)).first():
        last_key = db.execute(remaining.offset(page_size - 1).limit(1)).first()
        with begin_transaction() as transaction:
            transaction.execute(delete if last_key is None else delete.where(tuple_(*key) <= tuple(last_key)))
