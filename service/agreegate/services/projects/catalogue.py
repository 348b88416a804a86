"""Creates, lists and deletes projects."""

from sqlalchemy import ColumnElement, bindparam, select, true

from agreegate.core.pagination import Json
from agreegate.domain.projection import Projection
from agreegate.services.accounts.tokens import Permission, Principal
from agreegate.services.connectors.delivery_queue import count_queued_deliveries
from agreegate.services.projects import guidelines
from agreegate.services.projects.results import Project, ProjectName
from agreegate.services.projects.settings import read_settings
from agreegate.storage.grants import use_grants
from agreegate.storage.orphaned_rows import delete_orphaned_rows, list_deferred_tables
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore, find_project
from agreegate.storage.tables import metadata, projects, tokens

_SELECT_NAME = select(projects.c.name).where(projects.c.slug == bindparam("slug"))


def create_project(store: ProjectStore, slug: str, guideline: Json, name: str | None = None) -> Project:
    with store.begin_write(slug, "project.create", create_as=name or slug) as writer:
        guidelines.append_guideline(writer, guideline, "/guideline")
        return _describe_project(writer, queued_count=0)


def read_project(store: ProjectStore, slug: str) -> Project:
    queued_count = count_queued_deliveries(store.database, slug)
    with store.get_snapshot(slug) as project:
        return _describe_project(project, queued_count)


def _describe_project(project: ProjectSnapshot, queued_count: int) -> Project:
    projection = project.projection
    return {
        **read_settings(project.db, project.slug),
        "position": projection.position,
        "guideline": guidelines.describe_guideline(projection.guidelines[-1]),
        "items": projection.item_count,
        "labels": count_labels(projection),
        "annotators": len(projection.list_annotator_codes()),
        "strata": projection.stratum_keys,
        "queued_deliveries": queued_count,
    }


def count_labels(projection: Projection) -> int:
    return sum(
        int(labels.active_lengths.get_view(labels.item_bound).sum()) for labels in projection.question_label_sets
    )


def list_projects(
    store: ProjectStore, principal: Principal, permission: Permission = Permission.READ, limit: int | None = None
) -> list[ProjectName]:
    """List up to ``limit`` of the projects in which ``principal`` has ``permission``, without loading any."""
    query = select(projects.c.slug, projects.c.name).where(build_access_filter(principal, permission)).limit(limit)
    with store.database.open_connection() as db:
        return [{"slug": slug, "name": name} for slug, name in sorted(db.execute(query))]


def build_access_filter(principal: Principal, permission: Permission = Permission.READ) -> ColumnElement[bool]:
    """Return the condition on ``projects`` under which ``principal`` has ``permission``."""
    slugs = principal.list_slugs(permission)
    return true() if slugs is None else projects.c.slug.in_(slugs)


def get_project_name(store: ProjectStore, slug: str) -> str | None:
    with store.database.open_connection() as db:
        name: str | None = db.scalar(_SELECT_NAME, {"slug": slug})
    return name


def delete_project(store: ProjectStore, slug: str) -> None:
    """Delete all of a project's rows, including its releases and tokens."""
    deferred_tables = list_deferred_tables(store.database)
    with store.database.begin_transaction(slug) as db:
        project_id = find_project(db, slug)
        # The digests of revoked tokens are kept, so that restoring the project does not make them valid again.
        revoked = tokens.update().where(tokens.c.project_id == project_id, tokens.c.revoked_at.is_not(None))
        db.execute(revoked.values(project_id=None, name=None))
        for table in reversed(metadata.sorted_tables):
            if "project_id" in table.c and table not in deferred_tables:
                db.execute(table.delete().where(table.c.project_id == project_id))
        db.execute(projects.delete().where(projects.c.id == project_id))
    store.database.delete_project_lock(slug)
    with use_grants(()):  # the caller's token may have been deleted with the project
        delete_orphaned_rows(store.database)
