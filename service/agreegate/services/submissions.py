"""Stored outcomes of submitted forms. A row has only a digest and a redirect target, so it holds no secret."""

import time

from sqlalchemy import Connection, select

from agreegate.core import timestamps
from agreegate.services.accounts.sessions import SESSION_LIFETIME
from agreegate.storage.database import Database
from agreegate.storage.tables import form_submissions

# The time that a request may take between its first commit and its response. After it, the request is presumed dead.
_COMPLETION_TIMEOUT = timestamps.MINUTE
_POLL_INTERVAL_SECONDS = 0.05


def wait_for_location(database: Database, key: str) -> str | None:
    """Return the redirect target of the submission ``key``, "" if it has none, or None if nothing was committed."""
    query = select(form_submissions.c.location, form_submissions.c.created_at).where(form_submissions.c.key == key)
    while True:
        with database.open_connection() as db:
            row = db.execute(query).first()
        if row is None:
            return None
        if row.location is not None or timestamps.get_now() > row.created_at + _COMPLETION_TIMEOUT:
            return str(row.location or "")
        time.sleep(_POLL_INTERVAL_SECONDS)


def complete_submission(database: Database, key: str, location: str) -> None:
    """Store ``location``, and delete the keys whose sessions have expired."""
    with database.begin_transaction() as db:
        db.execute(form_submissions.update().where(form_submissions.c.key == key).values(location=location))
        is_expired = form_submissions.c.created_at < timestamps.get_now() - SESSION_LIFETIME
        db.execute(form_submissions.delete().where(is_expired))


def clear_location_queries(db: Connection) -> None:
    """Reset the redirect targets that have a query string, which may name an annotator who is being erased."""
    db.execute(form_submissions.update().where(form_submissions.c.location.contains("?")).values(location="/"))


def delete_submission(database: Database, key: str) -> None:
    with database.begin_transaction() as db:
        db.execute(form_submissions.delete().where(form_submissions.c.key == key))
