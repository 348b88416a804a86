"""The errors that the API, the dashboard and the command line all report."""

from collections.abc import Callable, Iterable, Sequence
from string.templatelib import Template
from typing import Any

from agreegate.core.messages import Message, join_messages


class Problem(Exception):  # noqa: N818 (RFC 9457's term, and a documented name)
    """An error that the caller can act on. ``extra`` becomes part of the problem document."""

    status = 400

    def __init__(self, detail: str | Template, **extra: Any) -> None:
        self.detail: str = Message(detail)
        self.extra = extra
        super().__init__(self.detail)


class UnauthorizedError(Problem):
    status = 401


class ForbiddenError(Problem):
    status = 403


class NotFoundError(Problem):
    status = 404


class ConflictError(Problem):
    status = 409


class TooLargeError(Problem):
    status = 413


class UnavailableError(Problem):
    status = 503


class LockTimeoutError(UnavailableError):
    def __init__(self) -> None:
        super().__init__(
            Message("Another write held the lock past the timeout, so nothing was stored. Send the request again.")
        )


class InvalidInputError(Problem):
    """Each of ``errors`` has a ``detail``, and a ``pointer``, ``parameter`` or ``line`` where one is known."""

    status = 422

    def __init__(self, detail: str | Template, errors: Sequence[dict[str, Any]] = (), **location: Any) -> None:
        message = Message(detail)
        self.errors = list(errors) or [{"detail": message, **location}]
        super().__init__(message, errors=self.errors)


def format_names(names: Iterable[object], most: int = 12, quote: Callable[[Any], str] = repr) -> str:
    """Quote up to ``most`` names for a message.

    >>> format_names(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    names = list(names)
    quoted = join_messages(map(quote, names[:most]), ", ") or Message("none")
    return quoted if len(names) <= most else Message(t"{quoted} and {len(names) - most} more")
