"""Tables for download."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from sqlalchemy import func, select

from agreegate.core import exports
from agreegate.storage import tables
from agreegate.storage.project_store import ProjectStore, find_project

# A character can take two code units, and a final label can combine the objects of several labels.
_LONG_VALUE_LENGTH = exports.CELL_LENGTH // 4
_VALUE_COLUMNS = (
    tables.item_texts.c.text,
    tables.replaced_texts.c.text,
    tables.answers.c.value,
    tables.item_facts.c.value,
    tables.decisions.c.note,
)


def stream_export(
    store: ProjectStore,
    slug: str,
    format: str,
    columns: Sequence[str],
    rows: exports.Rows,
    max_joined_length: int = 0,
) -> Iterator[bytes]:
    """Return ``rows`` in one of ``exports.FORMATS``. Call it outside any snapshot.

    The server detects a disconnected client only while it sends a response, so a prebuilt format is built while the
    result is iterated. If a cell may be too long, it is built in this call instead, so that the error has a status.
    Exhaust or close the result, which holds a heavy job meanwhile.
    ``max_joined_length`` bounds the length of the cells that join several stored values.
    """
    export_format = exports.FORMATS[format]
    if not export_format.is_prebuilt:
        return export_format.pieces(columns, rows)
    is_eager = max_joined_length > exports.CELL_LENGTH or _has_long_values(store, slug)
    chunks = _build_as_job(store, slug, export_format.pieces(columns, rows), is_eager)
    next(chunks)  # raises if the job is not admitted
    return chunks


def _build_as_job(store: ProjectStore, slug: str, chunks: Generator[bytes], is_eager: bool) -> Iterator[bytes]:
    """Yield an empty chunk once the job is admitted, or if ``is_eager`` once it has ended, and then ``chunks``.

    The job ends at the first chunk that is not empty, so that a slow download delays no other job.
    """
    with closing(chunks):
        with store.admit_project_job(slug):
            while not (chunk := next(chunks)):
                if not is_eager:
                    yield chunk
        yield from (b"", chunk)
        yield from chunks


def _has_long_values(store: ProjectStore, slug: str) -> bool:
    with store.database.open_connection() as db:
        project_id = find_project(db, slug)
        queries = (
            select(column.table.c.project_id)
            .filter_by(project_id=project_id)
            .where(func.length(column) > _LONG_VALUE_LENGTH)
            for column in _VALUE_COLUMNS
        )
        return any(db.execute(query.limit(1)).first() for query in queries)
