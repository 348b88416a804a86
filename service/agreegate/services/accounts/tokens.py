"""Tokens are stored as digests, so that a copy of the database grants no access."""

import hashlib
import hmac
import secrets
import threading
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from agreegate.core import timestamps
from agreegate.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError, UnauthorizedError
from agreegate.core.messages import Message
from agreegate.services.accounts.locking import begin_account_change
from agreegate.services.accounts.names import check_token_name
from agreegate.services.accounts.results import Token
from agreegate.services.accounts.token_usage import UsageRecorder
from agreegate.storage.database import Database, check_grants, compile_sql, execute_sql, get_project_id
from agreegate.storage.grants import Grant, check_token_expiry, use_grants
from agreegate.storage.operations import record_operation
from agreegate.storage.project_store import find_project
from agreegate.storage.tables import projects, tokens, user_roles, users


class Permission(StrEnum):
    SEND = Message("send labels")
    READ = Message("read")
    REVIEW = Message("review")
    MANAGE = Message("manage a project")
    OPERATE = Message("manage the whole service")


ROLES = {
    "ingest": {Permission.SEND},
    "read": {Permission.READ},
    "review": {Permission.READ, Permission.REVIEW},
    "admin": set(Permission),
}

_MAX_CONCURRENT_QUERIES = 16
_SELECT_VALID = (
    select(tokens.c.id, tokens.c.role, projects.c.slug.label("project"), tokens.c.name, tokens.c.created_at)
    .add_columns(tokens.c.expires_at, tokens.c.last_used_at)
    .select_from(tokens.outerjoin(projects))
    .where(tokens.c.revoked_at.is_(None))
)
_SELECT_BY_DIGEST = compile_sql(
    _SELECT_VALID.with_only_columns(
        *tokens.c["id", "role", "name", "expires_at", "last_used_at", "project_id"], projects.c.slug
    ).where(tokens.c.digest == bindparam("digest"))
)
# An expiring token does not count as an administrator, so expiry cannot remove the last one.
_SELECT_ADMIN_IDS = (
    select(tokens.c.id)
    .where(tokens.c.role == "admin", tokens.c.project_id.is_(None), tokens.c.revoked_at.is_(None))
    .where(tokens.c.expires_at.is_(None))
    .order_by(tokens.c.id)
)
_SELECT_ADMIN_USER_IDS = (
    select(users.c.id)
    .join(user_roles)
    .where(user_roles.c.role == "admin", user_roles.c.project_id.is_(None))
    .where(users.c.password_hash.is_not(None) | users.c.subject.is_not(None))
)


class ProjectRole(NamedTuple):
    slug: str
    project_id: int
    role: str


@dataclass(frozen=True)
class Principal:
    """A token or a signed-in user. ``role`` is service-wide; in a project it adds to that project's role."""

    role: str | None
    project_roles: tuple[ProjectRole, ...] = ()
    name: str = "admin"
    token_digest: str | None = field(default=None, repr=False, compare=False)
    token_id: int | None = field(default=None, compare=False)
    user_id: int | None = None
    session_digest: str | None = field(default=None, repr=False, compare=False)
    expires_at: int | None = field(default=None, compare=False)  # of a token

    def get_role(self, slug: str | None = None) -> str | None:
        """Return the highest role in the project ``slug``, or in any project if it is None."""
        roles = [self.role, *(entry.role for entry in self.project_roles if slug in (None, entry.slug))]
        return max(filter(None, roles), key=lambda role: len(ROLES[role]), default=None)

    def has_permission(self, permission: Permission, slug: str | None = None) -> bool:
        """A None ``slug`` means any project. A user without roles can still read what belongs to no project."""
        if self.user_id is not None and slug is None and permission == Permission.READ:
            return True
        role = self.get_role(slug) if self.project_roles and permission != Permission.OPERATE else self.role
        return role is not None and permission in ROLES[role]

    def can_manage(self, slug: str | None) -> bool:
        """Return whether it administers the project ``slug``, or the whole service if that is None."""
        return self.has_permission(Permission.OPERATE if slug is None else Permission.MANAGE, slug)

    def list_slugs(self, permission: Permission = Permission.READ) -> list[str] | None:
        """Return the projects in which it has ``permission``, or None for all projects."""
        if self.role is not None and permission in ROLES[self.role]:
            return None
        return [entry.slug for entry in self.project_roles if permission in ROLES[entry.role]]

    def require_permission(self, permission: Permission, slug: str | None = None) -> None:
        if self.has_permission(permission, slug):
            return
        role, action = self.get_role(), permission.value
        project = self.project_roles[0].slug if self.project_roles else None
        if self.user_id is not None and slug:
            raise ForbiddenError(t"Your roles do not allow you to {action} in {slug!r}.")
        if self.user_id is not None:
            raise ForbiddenError(t"Your roles do not allow you to {action}.")
        detail = t"This token has the role {role!r}, and may not {action}."
        if project and slug:
            detail = t"This token has the role {role!r} for the project {project!r}, and may not {action} in {slug!r}."
        elif project:
            detail = t"This token has the role {role!r} for the project {project!r}, and may not {action}."
        raise ForbiddenError(detail)

    def require_management(self, slug: str | None) -> None:
        """Raise ForbiddenError unless ``can_manage(slug)``."""
        self.require_permission(Permission.OPERATE if slug is None else Permission.MANAGE, slug)

    def require_lifetime(self, expires_at: int | None) -> None:
        """Raise ForbiddenError if it expires before a credential that ends at ``expires_at``; None is never."""
        if self.expires_at is not None and (expires_at is None or expires_at > self.expires_at):
            expiry = timestamps.format_iso(self.expires_at)
            raise ForbiddenError(t"This token expires at {expiry}, and may not grant access that lasts longer.")


_ADMIN, _ANONYMOUS = Principal("admin"), Principal(None)


def hash_token(token: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class TokenStore:
    def __init__(self, database: Database, admin_token: str | None) -> None:
        self._database = database
        self._admin_digest = hash_token(admin_token) if admin_token else None
        self.usage_recorder = UsageRecorder(database)
        # Otherwise each request of a burst would open its own SQLite connection, which takes several milliseconds.
        self._query_slots = threading.Semaphore(_MAX_CONCURRENT_QUERIES)

    def get_principal(self, token_digest: str) -> Principal:
        if self._admin_digest and hmac.compare_digest(token_digest, self._admin_digest):
            return _ADMIN
        with self._query_slots, self._database.open_connection() as db:
            rows = execute_sql(db, _SELECT_BY_DIGEST, token_digest).fetchall()
        if not rows:
            raise UnauthorizedError("The token is unknown or has been revoked.")
        id, role, name, expires_at, last_used_at, project_id, slug = rows[0]
        check_token_expiry(expires_at)
        self.usage_recorder.record_use(id, last_used_at)
        project_roles = (ProjectRole(slug, project_id, role),) if slug else ()
        service_role = None if slug else role
        return Principal(service_role, project_roles, name or f"token {id}", token_digest, id, expires_at=expires_at)

    def issue_grant(self, principal: Principal | None, slug: str | None, current_id: int | None = None) -> Grant:
        """Record the credential of the authorized ``principal``, and the project id that ``slug`` now refers to.

        ``current_id`` is that id if the caller knows it, and saves a query.
        """
        principal = principal or _ANONYMOUS
        project_id = next((entry.project_id for entry in principal.project_roles if entry.slug == slug), current_id)
        if project_id is None and slug is not None:
            with self._query_slots, self._database.open_connection() as db:
                project_id = get_project_id(db, slug)
        return Grant(principal.token_digest, slug, project_id, principal.session_digest, principal.expires_at)

    def create_token(
        self,
        actor: Principal,
        role: str,
        project: str | None = None,
        name: str | None = None,
        expires_at: int | None = None,
    ) -> Token:
        actor.require_management(project)
        if expires_at is not None and expires_at <= timestamps.get_now():
            raise InvalidInputError("The expiry time must be in the future.", pointer="/expires_at")
        actor.require_lifetime(expires_at)
        token = f"agt_{secrets.token_urlsafe(32)}"
        with begin_account_change(self._database, project) as db:
            if name is not None:
                check_token_name(db, name)
            project_id = None if project is None else find_project(db, project)
            row = {"digest": hash_token(token), "role": role, "project_id": project_id, "name": name}
            insert = tokens.insert().values(**row, created_at=timestamps.get_now(), expires_at=expires_at)
            id = db.execute(insert.returning(tokens.c.id)).scalar_one()
            if project_id is not None:
                record_operation(db, project_id, "token.create", {"id": id, "role": role})
        expiry = _format_optional_time(expires_at)
        return {"id": id, "token": token, "role": role, "project": project, "name": name, "expires_at": expiry}

    def list_tokens(self, principal: Principal) -> list[Token]:
        principal.require_permission(Permission.MANAGE)
        slugs = principal.list_slugs(Permission.MANAGE)
        query = _SELECT_VALID if slugs is None else _SELECT_VALID.where(projects.c.slug.in_(slugs))
        with self._database.open_connection() as db:
            rows = db.execute(query.order_by(tokens.c.id)).all()
        now = timestamps.get_now()
        return [
            {
                "id": row.id,
                "role": row.role,
                "project": row.project,
                "name": row.name,
                "created_at": timestamps.format_iso(row.created_at),
                "expires_at": _format_optional_time(row.expires_at),
                "expired": row.expires_at is not None and row.expires_at <= now,
                "last_used_at": _format_optional_time(row.last_used_at),
            }
            for row in rows
        ]

    def revoke_token(self, actor: Principal, id: int, force: bool = False) -> None:
        """Return once no write that the token authorized can still commit. The last administrator's token is kept.

        A project's token needs ``force`` to revoke itself.
        """
        token = next((token for token in self.list_tokens(actor) if token["id"] == id), None)
        if token is None:
            raise NotFoundError(t"There is no token {id}.")
        if id == actor.token_id and token["project"] is not None and not force:
            raise ConflictError(
                "This is your own token, and revoking it ends your access to the project. "
                "To confirm, pass force=true (--force on the command line)."
            )
        with begin_account_change(self._database) as db:
            if not self._admin_digest and token["role"] == "admin" and token["project"] is None:
                _check_other_admin_exists(db, id)
            db.execute(tokens.update().where(tokens.c.id == id).values(revoked_at=timestamps.get_now()))
        self._database.wait_for_writers(token["project"])
        if slug := token["project"]:  # a second transaction, so that the revocation does not wait for the project lock
            with use_grants(()), self._database.begin_transaction(slug) as db:
                if project_id := get_project_id(db, slug):
                    record_operation(db, project_id, "token.revoke", {"id": id, "role": token["role"]})

    def has_admin(self) -> bool:
        with self._database.open_connection() as db:
            return self.can_be_administered(db)

    def can_be_administered(self, db: Connection) -> bool:
        """Return whether any token, or any user who can sign in, administers the whole service."""
        return bool(self._admin_digest or db.scalar(_SELECT_ADMIN_IDS) or db.scalar(_SELECT_ADMIN_USER_IDS))

    def get_last_admin_id(self) -> int | None:
        """Return the id of the token that cannot be revoked, if there is one."""
        with self._database.open_connection() as db:
            admin_ids: list[int] = list(db.scalars(_SELECT_ADMIN_IDS))
            has_other_admin = self._admin_digest or db.scalar(_SELECT_ADMIN_USER_IDS)
        return admin_ids[0] if len(admin_ids) == 1 and not has_other_admin else None


def _format_optional_time(timestamp: int | None) -> str | None:
    return None if timestamp is None else timestamps.format_iso(timestamp)


def _check_other_admin_exists(db: Connection, id: int) -> None:
    """The row locks serialize administrators who revoke each other, so the later one sees the earlier's commit."""
    admin_ids = db.scalars(_SELECT_ADMIN_IDS.with_for_update()).all()
    check_grants(db, None, None)  # the caller's token may have been revoked while it waited for the locks
    if admin_ids == [id] and not db.scalar(_SELECT_ADMIN_USER_IDS):
        raise ConflictError(
            "This is the last administrator's token. Create another one, without an expiry, before you revoke it."
        )
