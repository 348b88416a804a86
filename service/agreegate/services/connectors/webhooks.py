"""Responds to a webhook before its tool's timeout, even while a long write holds the project's lock."""

import logging
import threading
import time
from contextlib import suppress
from weakref import WeakValueDictionary

from agreegate.core.errors import LockTimeoutError, UnavailableError
from agreegate.core.threads import ProjectThreads
from agreegate.ingest.connectors.events import EventBatch
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.files.reader import disable_gc
from agreegate.services.connectors import delivery_queue
from agreegate.services.connectors.delivery_queue import Delivery
from agreegate.services.connectors.receiving import receive_events
from agreegate.services.connectors.results import WebhookReceipt
from agreegate.services.labels.recording import build_receipt
from agreegate.storage.project_store import ProjectStore

_ATTEMPT_SECONDS = 0.2
_MIN_TIMEOUT_SECONDS = 0.01  # PostgreSQL rounds a timeout to milliseconds, and 0 disables it
_MAX_WAIT_SECONDS = 30  # for a short write, whose replica may be frozen

_log = logging.getLogger(__name__)


class WebhookReceiver:
    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._queue_threads = ProjectThreads("delivery-queue", self._apply_queue)
        self._polling_locks = WeakValueDictionary[str, threading.Lock]()  # by slug

    def receive_delivery(self, slug: str, delivery: Delivery) -> WebhookReceipt:
        """Apply ``delivery``, or queue it behind a long write or behind earlier deliveries.

        Behind short writes it keeps waiting, so that it gets its counts and every later read includes it.
        """
        batch = CONNECTORS[delivery.tool].parse_webhook(delivery.body, delivery.settings)
        started_at = time.monotonic()
        with (
            self._polling_locks.setdefault(slug, threading.Lock()),  # a project's other deliveries block here
            suppress(UnavailableError),  # at the thread limit it is queued, since a tool may not resend it
        ):
            while not self._should_enqueue(slug, waited_seconds := time.monotonic() - started_at):
                timeout_seconds = max(_ATTEMPT_SECONDS - waited_seconds % _ATTEMPT_SECONDS, _MIN_TIMEOUT_SECONDS)
                if receipt := self._try_batch(slug, batch, delivery.is_admin, timeout_seconds):
                    return receipt
        position = self._store.get_position(slug)
        delivery_queue.enqueue_delivery(self._store.database, slug, delivery)
        with suppress(UnavailableError):  # ``resume_queues`` will start the thread
            self._queue_threads.ensure_thread(slug)
        return {**build_receipt({}, position), "queued": True}

    def resume_queues(self) -> None:
        """Start applying the queues that a restart, an outage or another replica left."""
        for slug in delivery_queue.list_slugs_with_queue(self._store.database):
            self._queue_threads.ensure_thread(slug)

    def _should_enqueue(self, slug: str, waited_seconds: float) -> bool:
        if waited_seconds < _ATTEMPT_SECONDS:
            return False
        if self._store.database.has_long_write(slug):
            return True
        with self._store.database.open_connection() as db:
            return waited_seconds > _MAX_WAIT_SECONDS or delivery_queue.has_queued_deliveries(db, slug)

    def _try_batch(self, slug: str, batch: EventBatch, is_admin: bool, timeout_seconds: float) -> WebhookReceipt | None:
        with suppress(LockTimeoutError):
            with self._store.begin_write(slug, "tool.webhook", lock_timeout_seconds=timeout_seconds) as writer:
                if not delivery_queue.has_queued_deliveries(writer.db, slug):
                    with disable_gc():
                        return {**receive_events(writer, [batch], is_admin=is_admin), "queued": False}
            self._queue_threads.ensure_thread(slug).join(timeout_seconds)  # also slows a sender that outpaces it
        return None

    def _apply_queue(self, slug: str) -> None:
        try:
            while delivery_queue.apply_queued_deliveries(self._store, slug):
                pass
        except Exception:
            _log.exception("Applying the queued deliveries of %s failed, and will be tried again.", slug)
