"""Background threads that send alerts, refresh summaries and resume webhook queues. Every replica runs them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from agreegate.core import timestamps
from agreegate.core.settings import Settings
from agreegate.core.threads import start_thread
from agreegate.services.alerts import checking, outbox
from agreegate.services.alerts.sending import TIMEOUT_SECONDS
from agreegate.services.connectors.webhooks import WebhookReceiver
from agreegate.services.summaries import refreshing
from agreegate.storage.project_store import ProjectStore

_MAX_SENDERS = 8  # so that one slow receiver does not block the others
_POLL_SECONDS = 1
_SUMMARY_POLL_SECONDS = 2

_log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, store: ProjectStore, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._stopping = threading.Event()
        self._failing_jobs: set[str] = set()
        self._senders: list[threading.Thread] = []
        self._loops: list[threading.Thread] = []

    def start_alerts(self) -> Self:
        interval = self._settings.alert_seconds
        self._start_loop("Checking for alerts", self._check_projects, interval)
        self._start_loop("Reading the outbox", self._dispatch_alerts, min(interval, _POLL_SECONDS))
        return self

    def start_summaries(self, is_eligible: Callable[[str], bool]) -> Self:
        """Refresh the summaries of the projects for whose slug ``is_eligible`` returns True."""
        action = partial(self._refresh_summaries, is_eligible)
        self._start_loop("Listing stale summaries", action, _SUMMARY_POLL_SECONDS)
        return self

    def start_deliveries(self, webhooks: WebhookReceiver) -> Self:
        self._start_loop("Listing queued deliveries", webhooks.resume_queues, _POLL_SECONDS)
        return self

    def stop(self) -> None:
        """Wait up to ``TIMEOUT_SECONDS`` for running attempts. An unfinished one is retried when its lease expires."""
        self._stopping.set()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for thread in self._loops:
            thread.join(max(deadline - time.monotonic(), 0))
        for thread in self._senders:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start_loop(self, job: str, action: Callable[[], None], interval_seconds: float) -> None:
        self._loops.append(start_thread("watcher", self._repeat_job, job, action, interval_seconds))

    def _repeat_job(self, job: str, action: Callable[[], None], seconds: float) -> None:
        while not self._stopping.wait(seconds):
            with self._log_failures(job):
                action()

    def _check_projects(self) -> None:
        min_interval = round(self._settings.alert_seconds * timestamps.SECOND / 2)
        for targets in checking.list_due_targets(self._store, timestamps.get_now(), min_interval):
            if not self._stopping.is_set():
                with self._log_failures(f"Checking {targets[0].slug} for alerts"):
                    checking.check_targets(self._store, targets, timestamps.get_now())

    def _refresh_summaries(self, is_eligible: Callable[[str], bool]) -> None:
        for project in refreshing.list_due_projects(self._store, timestamps.get_now()):
            if not is_eligible(project.slug):
                continue
            started = time.monotonic()
            with self._log_failures(f"Summarizing {project.slug}"):
                refreshing.refresh_summary(self._store, project)
            if self._stopping.wait(time.monotonic() - started):  # limits a backlog to half of one core
                return

    def _dispatch_alerts(self) -> None:
        while not self._stopping.is_set():
            self._senders = [sender for sender in self._senders if sender.is_alive()]
            if len(self._senders) >= _MAX_SENDERS:
                self._senders[0].join(0.05)
            elif alert := outbox.claim_alert(self._store.database):
                self._senders.append(start_thread("watcher", self._deliver_alert, alert))
            else:
                return

    def _deliver_alert(self, alert: Any) -> None:
        with self._log_failures("Sending an alert"):
            outbox.deliver_alert(self._store.database, self._settings, alert)

    @contextmanager
    def _log_failures(self, job: str) -> Iterator[None]:
        """Suppress exceptions, and log only the first of consecutive failures of ``job``."""
        try:
            yield
        except Exception:
            if job not in self._failing_jobs:
                self._failing_jobs.add(job)
                _log.exception("%s failed, and will be tried again.", job)
        else:
            self._failing_jobs.discard(job)
