"""The durable queue of webhook deliveries that could not get their project's lock. Adding to it needs no such lock."""

import json
import logging
import random
from collections import Counter
from contextvars import Context
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, func, literal_column, select
from sqlalchemy.exc import IntegrityError

from agreegate.core import timestamps
from agreegate.core.errors import UnavailableError
from agreegate.core.json_input import parse_lenient_json
from agreegate.core.pagination import Json
from agreegate.ingest.connectors.events import EventBatch
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.services.connectors.feeds import record_feed_counts
from agreegate.services.connectors.receiving import receive_events
from agreegate.storage.cached_projection import build_missing_error
from agreegate.storage.database import OUTAGE_ERRORS, PROJECT_ID_QUERY, Database, check_grants, compile_sql, execute_sql
from agreegate.storage.operations import Origin, get_origin, use_origin
from agreegate.storage.project_store import ProjectStore, find_project
from agreegate.storage.tables import projects, queued_deliveries

type _QueuedRow = Row[*tuple[Any, ...]]

_TRANSIENT_ERRORS = (*OUTAGE_ERRORS, UnavailableError, MemoryError, OSError)
_IS_IN_PROJECT = queued_deliveries.c.project_id == PROJECT_ID_QUERY.scalar_subquery()
_SELECT_LAST_TIME = compile_sql(select(func.max(queued_deliveries.c.received_at)).where(_IS_IN_PROJECT))
_SELECT_COUNT = compile_sql(select(func.count()).select_from(queued_deliveries).where(_IS_IN_PROJECT))
_SELECT_FIRST = (
    select(queued_deliveries)
    .where(_IS_IN_PROJECT, queued_deliveries.c.received_at <= bindparam("last_time"))
    .order_by(queued_deliveries.c.received_at, queued_deliveries.c.nonce)
    .limit(literal_column("1"))
)
_SELECT_SLUGS = select(projects.c.slug).where(projects.c.id.in_(select(queued_deliveries.c.project_id)))

_log = logging.getLogger(__name__)


class Delivery(NamedTuple):
    """An authorized webhook request."""

    tool: str
    body: Any  # parsed JSON
    settings: Json  # the argument of ``Connector.parse_webhook``
    is_admin: bool


def enqueue_delivery(database: Database, slug: str, delivery: Delivery) -> None:
    """Store ``delivery`` on disk, under the request's grants."""
    # orjson serializes fewer levels of nesting than it parses.
    content = json.dumps(CONNECTORS[delivery.tool].redact_webhook(delivery.body), ensure_ascii=False).encode()
    try:
        with database.begin_transaction() as db:
            check_grants(db, slug, project_id := find_project(db, slug))
            received_at = max(timestamps.get_now(), (_read_last_time(db, slug) or 0) + 1)  # replicas' clocks can differ
            key = {"received_at": received_at, "nonce": random.getrandbits(62)}
            row = {"project_id": project_id, "actor": get_origin().actor, **key, **delivery._asdict(), "body": content}
            db.execute(queued_deliveries.insert(), row)
    except IntegrityError:  # the write that held the lock deleted the project
        raise build_missing_error(slug) from None


def has_queued_deliveries(db: Connection, slug: str) -> bool:
    return _read_last_time(db, slug) is not None


def count_queued_deliveries(database: Database, slug: str) -> int:
    """Call it before opening a snapshot, so that the snapshot includes every delivery that has left the queue."""
    with database.open_connection() as db:
        delivery_count: int = execute_sql(db, _SELECT_COUNT, slug).fetchall()[0][0]
    return delivery_count


def list_slugs_with_queue(database: Database) -> list[str]:
    with database.open_connection() as db:
        return list(db.scalars(_SELECT_SLUGS))


def apply_queued_deliveries(store: ProjectStore, slug: str) -> bool:
    """Apply the deliveries that are queued now, oldest first, and return whether there were any.

    This waits for the project's lock. Any number of threads and replicas can call it at once.
    """
    with store.database.open_connection() as db:
        last_time = _read_last_time(db, slug)
    while last_time is not None and (row := _read_first_row(store.database, slug, last_time)):
        Context().run(_apply_row, store, slug, row)  # without the caller's grants and submission key
    return last_time is not None


def _read_last_time(db: Connection, slug: str) -> int | None:
    last_time: int | None = execute_sql(db, _SELECT_LAST_TIME, slug).fetchall()[0][0]
    return last_time


def _read_first_row(database: Database, slug: str, last_time: int) -> _QueuedRow | None:
    with database.open_connection() as db:
        return db.execute(_SELECT_FIRST, {"slug": slug, "last_time": last_time}).first()


def _apply_row(store: ProjectStore, slug: str, row: _QueuedRow) -> None:
    """Apply and delete ``row`` in one transaction. One that fails counts as missed, and blocks no later row."""
    batch = EventBatch(row.tool)
    with use_origin(Origin(row.actor)):
        try:
            batch = CONNECTORS[row.tool].parse_webhook(parse_lenient_json(row.body), row.settings)
            with store.begin_write(slug, "tool.webhook") as writer:
                if _delete_row(writer.db, row):
                    receive_events(writer, [batch], is_admin=row.is_admin)
        except _TRANSIENT_ERRORS:
            raise
        except Exception:
            with store.begin_write(slug, "tool.webhook") as writer:
                if _delete_row(writer.db, row):
                    writer.summary.update(tool=row.tool, refused=1)
                    missed = EventBatch(row.tool, batch.tasks, lacks_payload=True, is_webhook=True)
                    record_feed_counts(writer, [missed], Counter())
                    _log.exception("A queued delivery from %s to %s was refused.", row.tool, slug)


def _delete_row(db: Connection, row: _QueuedRow) -> bool:
    """Return False if another thread has applied ``row``, an erasure renamed its actor, or its project was deleted."""
    key = {column.name: row._mapping[column] for column in queued_deliveries.primary_key}
    return db.execute(queued_deliveries.delete().filter_by(**key, actor=row.actor)).rowcount > 0
