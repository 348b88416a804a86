"""A project's mutable settings. They are not in the log, and are read without loading the project's labels."""

from sqlalchemy import Connection, bindparam, select

from agreegate.core.pagination import Json
from agreegate.services.projects.results import ProjectSettings
from agreegate.storage.cached_projection import build_missing_error
from agreegate.storage.operations import record_operation
from agreegate.storage.project_store import ProjectStore, find_project
from agreegate.storage.tables import projects

_SELECT_SETTINGS = select(*projects.c["name", "timezone", "media_origins"]).where(projects.c.slug == bindparam("slug"))


def get_settings(store: ProjectStore, slug: str) -> ProjectSettings:
    with store.database.open_connection() as db:
        return read_settings(db, slug)


def read_settings(db: Connection, slug: str) -> ProjectSettings:
    row = db.execute(_SELECT_SETTINGS, {"slug": slug}).first()
    if row is None:
        raise build_missing_error(slug)
    return {"slug": slug, "name": row.name, "timezone": row.timezone, "media_origins": row.media_origins or []}


def update_settings(store: ProjectStore, slug: str, changes: Json) -> ProjectSettings:
    """Apply ``changes``, a loaded ``ProjectChanges``. An omitted setting is unchanged."""
    with store.database.begin_transaction(slug) as db:
        if changes:
            db.execute(projects.update().where(projects.c.slug == slug).values(changes))
            record_operation(db, find_project(db, slug), "project.update", {"settings": sorted(changes)})
        return read_settings(db, slug)
