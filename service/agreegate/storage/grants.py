"""Authorization state that every write transaction verifies again, because a request body can take hours to arrive."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import NamedTuple

from agreegate.core import timestamps
from agreegate.core.errors import NotFoundError, UnauthorizedError


class TokenExpiredError(UnauthorizedError):
    pass


class Grant(NamedTuple):
    """The token or user session, and the project, as they were when a request was authorized."""

    token_digest: str | None  # None for AGREEGATE_ADMIN_TOKEN and signed webhooks, which have no row in ``tokens``
    slug: str | None = None
    project_id: int | None = None
    session_digest: str | None = None  # of a user's session, which ends when the user loses any role
    token_expires_at: int | None = None


_active_grants: ContextVar[frozenset[Grant]] = ContextVar("grants", default=frozenset())


def get_grants() -> frozenset[Grant]:
    return _active_grants.get()


def use_grants(grants: Iterable[Grant]) -> AbstractContextManager[object]:
    """Make this thread's transactions conditional on all of ``grants``. A group commit has several."""
    return _active_grants.set(frozenset(grants))


def is_project_replaced(slug: str | None, project_id: int | None) -> bool:
    """Return whether an active grant was issued for another project with the same ``slug``."""
    return any(grant.slug == slug and grant.project_id not in (None, project_id) for grant in get_grants())


def check_token_expiry(expires_at: int | None) -> None:
    if expires_at is not None and expires_at <= timestamps.get_now():
        raise TokenExpiredError(t"The token expired at {timestamps.format_iso(expires_at)}.")


def verify_grants(
    is_token_valid: Callable[[str], bool],
    is_session_valid: Callable[[str], bool],
    slug: str | None,
    project_id: int | None,
) -> None:
    """Raise unless every active grant still holds. ``project_id`` is the project that ``slug`` names now."""
    for grant in get_grants():
        if grant.token_digest and not is_token_valid(grant.token_digest):
            raise UnauthorizedError("The token is unknown or has been revoked.")
        check_token_expiry(grant.token_expires_at)
        if grant.session_digest and not is_session_valid(grant.session_digest):
            raise UnauthorizedError("The session has ended.")
    if is_project_replaced(slug, project_id):
        raise NotFoundError(t"The project {slug!r} was deleted during the request.")
