"""The front process: it receives every request, supervises the workers and sends alerts."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from wsgiref.types import WSGIApplication

from agreegate.core.limits import MIB, SERVER_THREADS
from agreegate.core.settings import Settings
from agreegate.services.alerts.watcher import Watcher
from agreegate.services.context import build_service
from agreegate.storage.allocator import start_heap_trimming
from agreegate.storage.cache_budget import CacheBudget
from agreegate.storage.database import Database
from agreegate.web.app import create_app
from agreegate.web.body_timeout import BodyTimeoutMiddleware
from agreegate.web.monitoring import add_worker_gauge, configure_logging
from agreegate.web.workers.dispatcher import Dispatcher
from agreegate.web.workers.pool import WorkerPool
from agreegate.web.workers.scheduler import Scheduler


def start_front(settings: Settings) -> WSGIApplication:
    configure_logging(settings.log_level)
    budget = CacheBudget(settings.cache_mb * MIB)
    service = build_service(settings, Database(settings.database_url), budget)
    store = service.store
    flask_app, scheduler = create_app(service), Scheduler(settings, store, budget)
    app: WSGIApplication = Dispatcher(flask_app, store, scheduler) if settings.worker_count else flask_app
    middleware = BodyTimeoutMiddleware(app, SERVER_THREADS)
    add_worker_gauge(flask_app, lambda: len(scheduler.pool.workers))
    scheduler.pool.start_workers()
    start_heap_trimming()
    gc.freeze()  # so that collections need not walk the libraries' objects again and again

    def is_summarized_here(slug: str) -> bool:
        return not settings.worker_count or (store.is_cached(slug) and not scheduler.is_cached_in_worker(slug))

    watcher = Watcher(store, settings).start_alerts().start_summaries(is_summarized_here)
    watcher.start_deliveries(service.webhooks)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    # At exit, multiprocessing waits for this thread and then for the workers.
    threading.Thread(target=_stop_after_requests, args=(middleware.active_requests, watcher, scheduler.pool)).start()
    return middleware


def _stop_after_requests(active_requests: set[object], watcher: Watcher, pool: WorkerPool) -> None:
    """At shutdown Granian waits only for senders that are still connected, and a webhook's sender times out early."""
    threading.main_thread().join()
    watcher.stop()
    while active_requests:
        time.sleep(0.05)
    pool.stop_workers()


def _stop_with_parent() -> None:
    """A process whose parent was killed would otherwise keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
