"""Recomputes stale summaries. Every replica polls, and a lease lets one of them compute each."""

import time
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import func, select

from agreegate.core import timestamps
from agreegate.core.errors import NotFoundError
from agreegate.services.summaries.computation import compute_summary
from agreegate.services.summaries.staleness import CODE_DIGEST, IS_STALE, PROJECTS_WITH_HEADS
from agreegate.storage import bulk
from agreegate.storage.database import get_project_id
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import commits, project_summaries, projects

LEASE_DURATION = 120 * timestamps.SECOND  # also the retry delay after a failure
MIN_REFRESH_INTERVAL = 5 * timestamps.SECOND
# The replica that wrote a commit has the project cached, so the others give it this long before they load the project.
COLD_LOAD_DELAY = 10 * timestamps.SECOND
MAX_COLD_PROJECTS = 10  # per poll
_MAX_CACHED_PROJECTS = 50
_INTERVAL_PER_DURATION = 20  # a refresh delays the project's other reads, so it may take at most 1/20 of the time

_SUMMARY = project_summaries.c
_NEXT_REFRESH_AT = func.coalesce(_SUMMARY.next_refresh_at, 0)
_SELECT_STALE = (
    select(projects.c.id, projects.c.slug, _SUMMARY.next_refresh_at, commits.c.committed_at)
    .select_from(PROJECTS_WITH_HEADS)
    .where(IS_STALE)
    .order_by(_NEXT_REFRESH_AT, commits.c.committed_at.desc())
)


class DueProject(NamedTuple):
    id: int
    slug: str
    next_refresh_at: int | None  # None if it has no row in ``project_summaries``
    committed_at: int


def list_due_projects(store: ProjectStore, now: int) -> list[DueProject]:
    """Return the next batch to refresh. Cached and cold projects have separate quotas, so neither starves."""
    with store.database.open_connection() as db:
        due = [DueProject(*row) for row in db.execute(_SELECT_STALE.where(now >= _NEXT_REFRESH_AT))]
    cached, cold = [], []
    for project in due:
        if store.is_cached(project.slug):
            cached.append(project)
        elif project.committed_at <= now - COLD_LOAD_DELAY:
            cold.append(project)
    return cached[:_MAX_CACHED_PROJECTS] + cold[:MAX_COLD_PROJECTS]


def refresh_summary(store: ProjectStore, due: DueProject) -> bool:
    """Return False, without loading the project, if another replica has leased it since it was listed."""
    if not _acquire_lease(store, due):
        return False
    with suppress(NotFoundError):  # the project was deleted after the lease was acquired
        started = time.monotonic()
        with store.get_background_snapshot(due.slug) as (project, nonce):
            values = compute_summary(project) | {"nonce": nonce, "code_digest": CODE_DIGEST}
        interval = round((time.monotonic() - started) * _INTERVAL_PER_DURATION * timestamps.SECOND)
        values["next_refresh_at"] = timestamps.get_now() + max(interval, MIN_REFRESH_INTERVAL)
        with store.database.begin_transaction() as db:
            db.execute(project_summaries.update().where(_SUMMARY.project_id == project.id).values(values))
    return True


def _acquire_lease(store: ProjectStore, due: DueProject) -> bool:
    """Compare and set ``next_refresh_at`` under the project's write lock, which also excludes its deletion."""
    with store.database.begin_transaction(due.slug) as db:
        stored = db.scalar(select(_SUMMARY.next_refresh_at).where(_SUMMARY.project_id == due.id))
        if stored != due.next_refresh_at or get_project_id(db, due.slug) != due.id:
            return False
        lease = {"project_id": due.id, "next_refresh_at": timestamps.get_now() + LEASE_DURATION}
        bulk.upsert_rows(db, project_summaries, [lease])
    return True
