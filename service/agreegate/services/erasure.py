"""Erases an annotator's identity. Their labels remain under a random id, so no estimate or release changes."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Column, Table, Text, bindparam, case, cast, func, or_, select, true

from agreegate.analysis.releases.pseudonyms import replace_names
from agreegate.domain.projection import hash_former_id
from agreegate.domain.selection import get_annotator_codes
from agreegate.ingest.connectors.history import History
from agreegate.services.connectors.delivery_queue import apply_queued_deliveries
from agreegate.services.policies import rename_in_policies
from agreegate.services.projects.results import ErasedAnnotator
from agreegate.services.submissions import clear_location_queries
from agreegate.storage import tables, tool_rows, write_ahead_log
from agreegate.storage.grants import use_grants
from agreegate.storage.operations import record_operation
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.staging import Write, stage_write
from agreegate.storage.tool_rewrites import HistoryRewriter

_AUTHOR_COLUMNS = (
    tables.decisions.c.reviewer,
    tables.claims.c.reviewer,
    tables.held.c.settled_by,
    tables.plans.c.created_by,
    *(table.c.actor for table in tables.metadata.sorted_tables if "actor" in table.c),
)
_REASON_COLUMNS = (
    tables.annotator_details.c.reason,
    tables.annotator_corrections.c.reason,
    tables.imports.c.revert_reason,
)
_NONCES_PER_WRITE = 5_000


def erase_annotator(store: ProjectStore, slug: str, id: str) -> ErasedAnnotator:
    """Erase ``id`` and every id that was merged with it, since they are one person."""
    with store.admit_project_job(slug):
        with store.begin_write(slug, "annotators.erase", is_bulk=True) as writer:
            (code,) = get_annotator_codes(writer.projection, (id,))
            merged_codes = writer.projection.merged_codes
            code = int(merged_codes[code])
            codes = np.flatnonzero(merged_codes == code).tolist()
            aliases = {other: f"erased-{secrets.token_hex(6)}" for other in codes}
            _replace_ids(writer, aliases)
            record_operation(writer.db, writer.id, "annotators.erase", {"annotators": [code]})
        with use_grants(()), store.database.begin_transaction(slug):  # like any write, it first applies the redo log
            pass
    apply_queued_deliveries(store, slug)  # their bodies can contain the id
    if store.database.is_sqlite:
        with store.database.open_connection() as db:
            write_ahead_log.truncate_log(db)  # old pages remain in it
    return {"id": aliases[code]}


def _replace_ids(writer: ProjectWriter, aliases: dict[int, str]) -> None:
    """Replace in every table the ids and names of the annotators whose codes are the keys of ``aliases``."""
    annotators, details, commits = tables.annotators, tables.annotator_details, tables.commits
    aliases_by_id = {writer.projection.annotators[code]: alias for code, alias in aliases.items()}
    query = select(details.c.name, details.c.annotator_id).filter_by(project_id=writer.id)
    names = writer.db.execute(query.where(details.c.annotator_id.in_(aliases), details.c.name != ""))
    aliases_by_name = {name: aliases[code] for name, code in names} | aliases_by_id
    updates = [*_plan_author_updates(writer, aliases_by_name), *_plan_text_updates(writer, aliases_by_name)]
    updates += _plan_held_updates(writer, aliases_by_id)
    rewriter = _rewrite_histories(writer, aliases_by_id)
    # Changing every commit's nonce makes each replica reload the project. One that reloads too early is at the head.
    change_nonces = partial(_update_rows, writer, commits, stamp=commits.c.stamp + 1)
    head = writer.projection.position
    for first in range(1, head, _NONCES_PER_WRITE):
        last = min(first + _NONCES_PER_WRITE, head) - 1
        stage_write(writer.db, partial(change_nonces, commits.c.position.between(first, last)), last - first + 1)

    rewriter.publish_rows()  # the database's lock is held from here on
    change_nonces(commits.c.position == head)
    for update in updates:
        update()
    for code, alias in aliases.items():
        id = writer.projection.annotators[code]
        digest = func.coalesce(annotators.c.former_digest, hash_former_id(id))
        _update_rows(writer, annotators, annotators.c.id == code, key=alias, former_digest=digest)
        _update_rows(writer, details, details.c.annotator_id == code, name=None, team=None)
        rename_in_policies(writer, id, alias)
    clear_location_queries(writer.db)


def _update_rows(writer: ProjectWriter, table: Table, condition: Any, **values: Any) -> None:
    writer.db.execute(table.update().where(table.c.project_id == writer.id, condition).values(values))


def _plan_author_updates(writer: ProjectWriter, aliases: dict[str, str]) -> Iterator[Write]:
    """Yield an update for each column that has a key of ``aliases``, so that no other is scanned under the lock."""
    for column in _AUTHOR_COLUMNS:
        query = select(column).filter_by(project_id=writer.id).where(is_author := column.in_(aliases))
        # A delivery is queued without the project's lock.
        if column.table is tables.queued_deliveries or writer.db.execute(query.limit(1)).first():
            yield partial(_update_rows, writer, column.table, is_author, **{column.name: case(aliases, value=column)})


def _plan_text_updates(writer: ProjectWriter, aliases: dict[str, str]) -> Iterator[Write]:
    """Replace the keys of ``aliases`` where they are whole words in corrections' reasons and imports' file names."""
    redact = partial(replace_names, replacements=aliases)
    for column in _REASON_COLUMNS:
        yield from _plan_column_update(writer, column, column.is_not(None), redact)
    yield from _plan_column_update(writer, tables.imports.c.files, true(), lambda names: list(map(redact, names)))


def _plan_held_updates(writer: ProjectWriter, aliases: dict[str, str]) -> Iterator[Write]:
    column = tables.held.c.description
    has_id = or_(*(cast(column, Text).contains(_quote_id(id), autoescape=True) for id in aliases))
    return _plan_column_update(
        writer, column, has_id, lambda row: row | {"annotator": aliases.get(row["annotator"], row["annotator"])}
    )


def _plan_column_update(
    writer: ProjectWriter, column: Column[Any], condition: Any, transform: Callable[[Any], Any]
) -> Iterator[Write]:
    """Yield the update that applies ``transform`` to ``column`` in the rows that match ``condition``, if any change."""
    keys = {f"row_{key.name}": key for key in list(column.table.primary_key)[1:]}
    rows = writer.db.execute(select(column, *keys.values()).filter_by(project_id=writer.id).where(condition))
    if parameters := [
        dict(zip(keys, key, strict=True)) | {column.name: new_value}
        for value, *key in rows
        if (new_value := transform(value)) != value
    ]:
        update = column.table.update().filter_by(project_id=writer.id)
        yield partial(
            writer.db.execute, update.where(*(key == bindparam(name) for name, key in keys.items())), parameters
        )


def _rewrite_histories(writer: ProjectWriter, aliases: dict[str, str]) -> HistoryRewriter:
    rewriter, quoted_ids = HistoryRewriter(writer.db, writer.id), list(map(_quote_id, aliases))
    for tool, rows in tool_rows.transform_histories(writer, quoted_ids, partial(_rename_in_history, aliases=aliases)):
        rewriter.save_rows(tool, rows)
    return rewriter


def _quote_id(id: str) -> str:
    return orjson.dumps(id).decode()


def _rename_in_history(state: str, aliases: Mapping[str, str]) -> str:
    history = History.from_json(state)
    history.ratings = [(aliases.get(rating[0], rating[0]), *rating[1:]) for rating in history.ratings]
    for record in history.records.values():
        record.author = aliases.get(record.author, record.author)
        for revision in record.revisions:
            revision.editor = revision.editor and aliases.get(revision.editor, revision.editor)
    return history.to_json()
