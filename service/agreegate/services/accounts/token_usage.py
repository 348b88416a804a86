"""Records when each token was last used, on a background thread, so that no request waits for the write lock."""

import logging
import threading
from contextvars import Context

from sqlalchemy import func

from agreegate.core import timestamps
from agreegate.storage.database import OUTAGE_ERRORS, Database
from agreegate.storage.tables import tokens

USAGE_RESOLUTION = 5 * timestamps.MINUTE

_log = logging.getLogger(__name__)


class UsageRecorder:
    """Its thread runs only while updates are queued, so nothing has to shut it down."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread: threading.Thread | None = None
        self._queued_uses: dict[int, int] = {}
        self._lock = threading.Lock()
        self._submitted_at: dict[int, int] = {}

    def record_use(self, token_id: int, last_used_at: int | None) -> None:
        """Queue an update of the stored ``last_used_at``, at most once per ``USAGE_RESOLUTION`` for each token."""
        now = timestamps.get_now()
        with self._lock:
            if now - max(last_used_at or 0, self._submitted_at.get(token_id, 0)) < USAGE_RESOLUTION:
                return
            self._submitted_at[token_id] = self._queued_uses[token_id] = now
            if self._thread is None or not self._thread.is_alive():
                # An empty context keeps the request's grants and idempotency key out of the transaction.
                self._thread = threading.Thread(target=self._write_queued_uses, name="token-usage", context=Context())
                self._thread.start()

    def flush(self) -> None:
        """Block until the queued updates have ended."""
        with self._lock:
            thread = self._thread
        if thread:
            thread.join()

    def _write_queued_uses(self) -> None:
        while True:
            with self._lock:
                if not self._queued_uses:
                    self._thread = None
                    return
                token_id, used_at = self._queued_uses.popitem()
            self._write_use(token_id, used_at)

    def _write_use(self, token_id: int, used_at: int) -> None:
        update = tokens.update().where(tokens.c.id == token_id, func.coalesce(tokens.c.last_used_at, 0) < used_at)
        try:
            with self._database.begin_transaction() as db:
                db.execute(update.values(last_used_at=used_at))
        except OUTAGE_ERRORS as error:
            _log.warning("Could not store last_used_at of token %d: %s", token_id, type(error).__name__)
