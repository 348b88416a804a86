"""Searches, sorts and pages the projects with their stored summaries. It loads no project and writes nothing."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, literal, select

from agreegate.core import timestamps
from agreegate.core.pagination import Listing, Page
from agreegate.services.accounts.tokens import Principal
from agreegate.services.projects.catalogue import build_access_filter
from agreegate.services.summaries.results import ProjectOrder, ProjectSummary, StoredSummary
from agreegate.services.summaries.staleness import IS_STALE, PROJECTS_WITH_HEADS
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import commits, project_summaries, projects, queued_deliveries

_SUMMARY = project_summaries.c
# Ascending ranks; ties are ordered by slug. A project without a verdict precedes the passing ones, and is else last.
_RANKS: dict[ProjectOrder, ColumnElement[Any]] = {
    "slug": literal(0),
    "name": projects.c.name,
    "verdict": case({"fail": 0, "insufficient": 1, "pass": 3}, value=_SUMMARY.verdict, else_=2),
    "agreement": func.coalesce(_SUMMARY.agreement, 2),
    "disputes": -func.coalesce(_SUMMARY.open_disputes, -1),
    "held": -func.coalesce(_SUMMARY.held_labels, -1),
    "last_label": -func.coalesce(_SUMMARY.last_label_at, timestamps.MISSING_TIMESTAMP),
}
# Not part of IS_STALE, because a refresh cannot count a queued delivery.
_HAS_QUEUE = projects.c.id.in_(select(queued_deliveries.c.project_id))
_SELECT_ROWS = select(
    *projects.c["slug", "name"],
    commits.c.position.label("head_position"),
    commits.c.committed_at,
    (IS_STALE | _HAS_QUEUE).label("is_stale"),
    project_summaries,
).select_from(PROJECTS_WITH_HEADS)


def list_project_summaries(
    store: ProjectStore, principal: Principal, page: Page, search: str = "", order: ProjectOrder = "slug"
) -> Listing[ProjectSummary]:
    """List the projects that ``principal`` may read, and whose slug or name contains ``search``, ignoring case."""
    access_filter = build_access_filter(principal)
    with store.database.open_connection() as db:
        slugs = _list_ordered_slugs(db, access_filter, search.strip().casefold(), order)
        page_slugs = slugs[page.window]
        rows = {row.slug: row for row in db.execute(_SELECT_ROWS.where(projects.c.slug.in_(page_slugs)))}
    return page.wrap_results([_describe_project(rows[slug]) for slug in page_slugs if slug in rows], len(slugs))


def _list_ordered_slugs(
    db: Connection, access_filter: ColumnElement[bool], search: str, order: ProjectOrder
) -> list[str]:
    """Text is compared in Python, because the databases' collations differ and SQLite folds only ASCII."""
    query = select(_RANKS[order], *projects.c["slug", "name"]).select_from(projects.outerjoin(project_summaries))
    rows: Sequence[Any] = db.execute(query.where(access_filter)).all()
    if search:
        rows = [row for row in rows if search in row[1].casefold() or search in row[2].casefold()]
    keys = [(name.casefold() if order == "name" else rank, slug) for rank, slug, name in rows]
    return [slug for _, slug in sorted(keys)]


def _describe_project(row: Any) -> ProjectSummary:
    return {
        "slug": row.slug,
        "name": row.name,
        "position": row.head_position,
        "changed_at": timestamps.format_iso(row.committed_at),
        "verdict": None if row.is_stale else row.verdict,
        "summary": None if row.position is None else _describe_summary(row),
    }


def _describe_summary(row: Any) -> StoredSummary:
    return {
        "position": row.position,
        "computed_at": timestamps.format_iso(row.computed_at),
        "stale": bool(row.is_stale),
        "last_verdict": row.verdict,
        "blocker": row.details["blocker"],
        "agreement": row.details["agreement"],
        "open_disputes": row.open_disputes,
        "held_labels": row.held_labels,
        "last_label_at": None if row.last_label_at is None else timestamps.format_iso(row.last_label_at),
    }
