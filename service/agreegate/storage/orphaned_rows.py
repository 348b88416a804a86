"""The bulk rows of deleted projects on SQLite. One transaction would block every other project's writes meanwhile."""

from collections.abc import Sequence

from sqlalchemy import Table, exists, func, select

from agreegate.storage.database import Database
from agreegate.storage.paged_deletes import delete_in_pages
from agreegate.storage.tables import metadata, projects

_PAGE_ROWS = 5_000
_WIDE_PAGE_ROWS = 500  # of a table of texts or documents, which has a rowid


def list_deferred_tables(database: Database) -> list[Table]:
    """Return the tables that a project's deletion leaves to ``delete_orphaned_rows``."""
    return [table for table in metadata.sorted_tables if database.is_sqlite and table.info.get("is_bulk")]


def delete_orphaned_rows(database: Database) -> None:
    """Delete them in short transactions. No query reaches them, because a project's id is never reused."""
    for table in list_deferred_tables(database):
        column, is_wide = list(table.primary_key)[1], table.dialect_options["sqlite"]["with_rowid"]
        page_size = _WIDE_PAGE_ROWS if is_wide else _PAGE_ROWS
        for project_id in _list_orphaned_ids(database, table):
            is_deleted = ~exists().where(projects.c.id == project_id)  # a restore can bring it back between pages
            condition = (table.c.project_id == project_id) & is_deleted
            with database.open_connection() as db:
                delete_in_pages(db, database.begin_transaction, column, condition, page_size)


def _list_orphaned_ids(database: Database, table: Table) -> Sequence[int]:
    """A skip scan of the primary key, with one lookup per project."""
    ids = select(func.min(table.c.project_id).label("id")).cte(recursive=True)
    next_id = select(func.min(table.c.project_id)).where(table.c.project_id > ids.c.id).scalar_subquery()
    ids = ids.union_all(select(next_id).where(ids.c.id.is_not(None)))
    with database.open_connection() as db:
        return db.scalars(select(ids.c.id).where(ids.c.id > 0, ids.c.id.not_in(select(projects.c.id)))).all()
