"""A worker process. It runs until the front process stops it, or dies."""

import gc
import logging
import signal
import socket
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds
from wsgiref.types import WSGIApplication

from agreegate.core.settings import Settings
from agreegate.services.alerts.watcher import Watcher
from agreegate.services.context import build_service
from agreegate.storage.allocator import start_heap_trimming
from agreegate.storage.database import Database
from agreegate.web.app import create_app
from agreegate.web.monitoring import configure_logging
from agreegate.web.workers.control import ControlChannel, EvictProject, GrantReservation, LoadProject, Ready, Stop
from agreegate.web.workers.forwarding import serve_request
from agreegate.web.workers.remote_budget import RemoteBudget

_log = logging.getLogger(__name__)

_MAX_IDLE_CONNECTIONS = 2  # to the database, whose limit every worker of every replica shares


def run_worker(settings: Settings, index: int, control: Connection, acceptor: socket.socket) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole process group; requests must finish
        signal.signal(signal_number, signal.SIG_IGN)
    configure_logging(settings.log_level)
    channel = ControlChannel(control)
    budget = RemoteBudget(channel)
    service = build_service(settings, Database(settings.database_url, _MAX_IDLE_CONNECTIONS), budget)
    app, store = create_app(service), service.store
    start_heap_trimming()
    gc.freeze()  # so that collections need not walk the libraries' objects again and again
    watcher = Watcher(store, settings).start_summaries(lambda slug: index == 0 or store.is_cached(slug))
    threading.Thread(target=_accept_connections, args=(app, acceptor)).start()
    channel.send_message(Ready())
    with suppress(EOFError, OSError):
        while not isinstance(message := control.recv(), Stop):
            match message:
                case EvictProject(slug):
                    store.cache.evict_project(slug)
                case LoadProject(slug):
                    store.load_in_background(slug)
                case GrantReservation(reservation_id):
                    budget.grant_reservation(reservation_id)
    budget.grant_all_reservations()
    watcher.stop()


def _accept_connections(app: WSGIApplication, acceptor: socket.socket) -> None:
    with acceptor, suppress(EOFError, OSError):
        while True:
            try:
                threading.Thread(target=_serve_connection, args=(app, Connection(recvfds(acceptor, 1)[0]))).start()
            except RuntimeError:  # the connection is closed, so the front process responds with 503
                _log.error("A request was rejected: the worker is at its limit of file descriptors or threads.")


def _serve_connection(app: WSGIApplication, connection: Connection) -> None:
    with connection, suppress(EOFError, OSError):
        while True:
            serve_request(app, connection, connection.recv())
