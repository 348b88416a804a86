"""The idempotency key of a submitted form. It is inserted by the request's first transaction, so the two are atomic."""

from contextvars import ContextVar
from dataclasses import dataclass

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from agreegate.core import timestamps
from agreegate.storage.tables import form_submissions


class DuplicateSubmissionError(Exception):
    """Another request has committed a transaction under the same key."""


@dataclass
class Submission:
    key: str
    is_committed: bool = False


active_submission: ContextVar[Submission | None] = ContextVar("submission", default=None)


def check_submission_key(db: Connection) -> None:
    """Raise if another request has committed the active submission's key."""
    submission = active_submission.get()
    if submission is None or submission.is_committed:
        return
    if db.execute(select(form_submissions.c.key).filter_by(key=submission.key)).first():
        raise DuplicateSubmissionError


def insert_submission_key(db: Connection) -> None:
    """Insert the active submission's key, if any. This blocks while another open transaction has inserted it."""
    submission = active_submission.get()
    if submission and not submission.is_committed:
        try:
            db.execute(form_submissions.insert().values(key=submission.key, created_at=timestamps.get_now()))
        except IntegrityError:
            raise DuplicateSubmissionError from None


def mark_submission_committed() -> None:
    if submission := active_submission.get():
        submission.is_committed = True
