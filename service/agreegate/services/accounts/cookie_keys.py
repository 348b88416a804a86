"""The secret that all replicas use to sign cookies."""

import secrets
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from agreegate.storage.database import Database
from agreegate.storage.tables import cookie_keys


def get_cookie_key(database: Database) -> str:
    if (secret := _read_secret(database)) is None:
        with suppress(IntegrityError), database.begin_transaction() as db:  # another replica may be starting too
            db.execute(cookie_keys.insert().values(id=1, secret=secrets.token_urlsafe(32)))
    return str(secret or _read_secret(database))


def _read_secret(database: Database) -> str | None:
    with database.open_connection() as db:
        secret: str | None = db.scalar(select(cookie_keys.c.secret))
    return secret
