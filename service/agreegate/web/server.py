"""Starts the service: this process prepares the database, then supervises the front process."""

import os
import resource
import socket
from functools import partial
from multiprocessing import forkserver
from wsgiref.types import WSGIApplication

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from agreegate.core import limits
from agreegate.core.errors import UnavailableError
from agreegate.core.limits import MIB
from agreegate.core.settings import Settings
from agreegate.services.accounts.tokens import Principal, TokenStore
from agreegate.storage.database import Database
from agreegate.storage.migration import prepare_database
from agreegate.storage.orphaned_rows import delete_orphaned_rows

_MIN_DESCRIPTORS = 8 * limits.SERVER_THREADS
# For the child processes. Without them glibc returns each report's arrays to the system and faults them in again,
# and keeps a heap for every few threads, whose free end `trim_heap` cannot return.
_ALLOCATOR_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(4 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(32 * MIB),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OPENBLAS_NUM_THREADS": "1",
}


def run_server(settings: Settings, host: str, port: int) -> None:
    require_free_port(host, port)
    _initialize_service(settings)
    print(f"Agreegate is at http://{host}:{port}, and its API at /api/v1/docs", flush=True)
    _raise_descriptor_limit()
    os.environ.update(_ALLOCATOR_SETTINGS | dict(os.environ))
    # Granian's one worker is the front process. In several, a project's writes could not share commits or a cache.
    server = Granian(
        "agreegate",
        host,
        port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        blocking_threads=limits.SERVER_THREADS,
        backpressure=4 * limits.SERVER_THREADS,
        log_level=LogLevels.error,
        respawn_failed_workers=True,
    )
    server.serve(target_loader=partial(_load_front, settings), wrap_loader=False)


def require_free_port(host: str, port: int) -> None:
    """Granian would share a port that is in use, and requests would reach either service."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UnavailableError(t"Cannot listen on {host}:{port}: {error.strerror}") from None


def _raise_descriptor_limit() -> None:
    """Each request holds several descriptors in the front process, and the usual soft limit is 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, _MIN_DESCRIPTORS)), hard_limit))


def _initialize_service(settings: Settings) -> None:
    database = Database(settings.database_url)
    prepare_database(database)
    delete_orphaned_rows(database)  # after a crash during a project's deletion
    tokens = TokenStore(database, settings.admin_token)
    if not tokens.has_admin():
        token = tokens.create_token(Principal("admin"), "admin", name="first administrator")["token"]
        print(f"The administrator's token, shown only this once:\n\n    export AGREEGATE_TOKEN={token}\n", flush=True)
    database.engine.dispose()


def _load_front(settings: Settings) -> WSGIApplication:
    if settings.worker_count:  # the fork server imports the application once for all workers, while this process does
        forkserver.set_forkserver_preload(["agreegate.web.workers.worker"])
        forkserver.ensure_running()
    from agreegate.web import front  # the supervising process does not need the application

    return front.start_front(settings)
