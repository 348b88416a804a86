"""The metadata, and the column and table builders that the definitions share."""

from typing import Any

from sqlalchemy import (
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    MetaData,
    Table,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def make_key(name: str, type_: Any = Integer) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def make_column(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def make_reference(column: str, table: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["project_id", column], [f"{table}.project_id", f"{table}.id"])


def add_table(name: str, *elements: Any, rowid: bool = True) -> Table:
    project = Column("project_id", Integer, ForeignKey("projects.id"), primary_key=True)
    return Table(name, metadata, project, *elements, sqlite_with_rowid=rowid)


def add_bulk_table(name: str, *elements: Any, rowid: bool = False) -> Table:
    """A table that imports fill. PostgreSQL checks foreign keys row by row, at many times the cost of the rows."""
    return Table(name, metadata, make_key("project_id"), *elements, sqlite_with_rowid=rowid, info={"is_bulk": True})
