"""Opens projects for reading and writing. Processes and replicas share only the database."""

import logging
import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from agreegate.core import timestamps
from agreegate.core.errors import ConflictError, InvalidInputError, NotFoundError
from agreegate.core.threads import ProjectThreads
from agreegate.storage.cache_budget import Budget
from agreegate.storage.cached_projection import CachedProjection, Head, build_missing_error, read_head
from agreegate.storage.database import Database, check_grants, get_project_id
from agreegate.storage.grants import is_project_replaced
from agreegate.storage.heavy_jobs import HeavyJobQueue
from agreegate.storage.load_estimates import TEMPORARY_BYTES, estimate_load_bytes
from agreegate.storage.log_reader import load_projection
from agreegate.storage.operations import OperationType, save_commit
from agreegate.storage.partial_projection import load_partial_projection
from agreegate.storage.project_access import HistoricalSnapshot, ProjectSnapshot, ProjectWriter
from agreegate.storage.projection_cache import CacheEntry, ProjectionCache
from agreegate.storage.tables import projects

# These need only the items that they name, so they need not wait for a project to load.
_ITEM_OPERATIONS: frozenset[OperationType] = frozenset({"labels.record", "gold.record", "tool.webhook"})
_LOADS_PER_PROJECT_JOB = 4  # the peak memory of a revert, a merge or a release, as a multiple of a load's

_log = logging.getLogger(__name__)


class ProjectStore:
    """A thread opens one snapshot or write at a time."""

    def __init__(self, database: Database, budget: Budget) -> None:
        self.database = database
        self.cache = ProjectionCache(budget)
        self.heavy_jobs = HeavyJobQueue(budget, self.cache)
        self._loading_threads = ProjectThreads("project-loader", self._load_project)
        self._loading_lock = threading.Lock()

    @contextmanager
    def get_snapshot(self, slug: str, as_of: int | None = None) -> Iterator[ProjectSnapshot]:
        """Open a project at its latest position, or at the position ``as_of``. Writers continue meanwhile."""
        if as_of is None or as_of == self.get_position(slug):
            with self.cache.use_entry(slug) as entry, self._open_latest(slug, entry) as (project, _):
                if as_of in (None, project.projection.position):
                    yield project
                    return
        assert as_of is not None
        with self._open_earlier(slug, as_of) as project:
            yield project

    @contextmanager
    def get_background_snapshot(self, slug: str) -> Iterator[tuple[ProjectSnapshot, int | None]]:
        """Yield the latest snapshot and its commit's nonce. An uncached project is loaded only for the block."""
        reserve_memory = partial(self.heavy_jobs.reserve_memory, is_background=True)
        with ExitStack() as stack:
            if entry := self.cache.get_entry(slug):  # a job that started during the block could not evict it
                stack.enter_context(reserve_memory(min(entry.byte_count, TEMPORARY_BYTES), slug))
            if self.is_cached(slug):
                entry = stack.enter_context(self.cache.use_entry(slug))
            else:
                stack.close()
                stack.enter_context(reserve_memory(self._estimate_load_bytes(slug)))
                entry = CacheEntry()
                stack.callback(lambda: entry.primary.projection.clear_state())  # the caller still references it
            yield stack.enter_context(self._open_latest(slug, entry))

    @contextmanager
    def begin_write(
        self,
        slug: str,
        operation: OperationType = "other",
        create_as: str | None = None,
        *,
        is_bulk: bool = False,
        lock_timeout_seconds: float | None = None,
    ) -> Iterator[ProjectWriter]:
        """Open a project for one transaction, or create it with the name ``create_as``.

        ``operation`` is recorded if the transaction takes a position. A write that ``is_bulk`` is staged, and works on
        a copy of the projection, so that it holds up neither readers nor other projects' writers.
        """
        is_partial_allowed = operation in _ITEM_OPERATIONS and not is_bulk
        with self.cache.use_entry(slug) as entry:
            if create_as is None and not is_partial_allowed:
                self._load_before_write(slug, entry)
            with entry.hold_write_lock(lock_timeout_seconds):
                cached = writer = None
                try:
                    with self.database.begin_transaction(
                        slug, is_staged=is_bulk, lock_timeout_seconds=lock_timeout_seconds
                    ) as db:
                        if create_as is not None:
                            cached = _create_project(db, slug, create_as)
                        else:
                            cached = self._lock_for_writing(db, slug, entry, is_bulk, is_partial_allowed)
                        now, projection = max(timestamps.get_now(), cached.committed_at), cached.projection
                        yield (writer := ProjectWriter(db, cached.id, slug, cached.name, projection, now, operation))
                        if projection.position == writer.position:
                            cached.nonce, cached.committed_at = random.getrandbits(62), now
                            save_commit(db, cached.id, writer.position, cached.nonce, now, writer.operations)
                        if writer.needs_reload:
                            cached.discard_projection()
                except BaseException:
                    if cached and writer and cached.projection.position == writer.position:
                        cached.discard_projection()
                    raise
                finally:
                    if cached:
                        cached.use_lock.release()
                # Otherwise readers apply the commit from the log, which keeps their counts.
                if create_as is not None or (is_bulk and self._has_large_backlog(slug, entry)):
                    entry.replace_primary(cached)

    def admit_project_job(self, slug: str, is_heavy: bool = True) -> AbstractContextManager[None]:
        """Queue a job whose memory follows the size of the project, unless the project is small."""
        byte_count = _LOADS_PER_PROJECT_JOB * self._estimate_load_bytes(slug) if is_heavy else 0
        return self.heavy_jobs.admit_job(byte_count, slug)

    def load_in_background(self, slug: str) -> None:
        """Start loading ``slug``, unless that would evict another process's copy of it."""
        if self.cache.budget.can_add_copy(self.cache, slug):
            self._loading_threads.ensure_thread(slug)

    def follow_bulk_write(self, slug: str) -> None:
        """After a write in another process, start applying it to a cached projection if that will take long."""
        if (entry := self.cache.get_entry(slug)) and self._has_large_backlog(slug, entry):
            self.load_in_background(slug)

    def is_loading(self, slug: str) -> bool:
        return self._loading_threads.is_running(slug)

    def is_cached(self, slug: str) -> bool:
        entry = self.cache.get_entry(slug)
        return entry is not None and entry.byte_count > 0

    @property
    def cached_bytes(self) -> int:
        """The memory of the projections in every process that shares this store's budget."""
        return self.cache.budget.used_bytes

    def check_health(self) -> None:
        """Raise if the database cannot be queried."""
        with self.database.open_connection() as db:
            db.execute(select(projects.c.id).limit(1))

    def get_head(self, slug: str) -> Head:
        """Return the project's latest commit without loading it."""
        with self.database.open_connection() as db:
            return read_head(db, slug)

    def get_position(self, slug: str) -> int:
        return self.get_head(slug).position

    @contextmanager
    def _open_latest(self, slug: str, entry: CacheEntry) -> Iterator[tuple[ProjectSnapshot, int | None]]:
        with entry.lock_for_reading() as cached, self.database.open_connection() as db:
            while True:
                try:
                    head = read_head(db, slug)
                except NotFoundError:
                    with cached.update_lock:
                        cached.discard_projection()
                    raise
                _check_project_id(db, slug, head)
                if cached.apply_commits(db, head):
                    break
            yield ProjectSnapshot(db, cached.id, slug, cached.name, cached.projection), cached.nonce

    @contextmanager
    def _open_earlier(self, slug: str, position: int) -> Iterator[ProjectSnapshot]:
        with self.database.open_connection() as db:
            _check_project_id(db, slug, head := read_head(db, slug))
            if not 1 <= position <= head.position:
                raise InvalidInputError(t"'as_of' must be a position from 1 to {head.position}.")
            byte_count = estimate_load_bytes(db, head._replace(position=position))
        with self.heavy_jobs.admit_job(byte_count), self.database.open_connection() as db:
            projection = load_projection(db, head.project_id, position)
            if get_project_id(db, slug) != head.project_id:  # it was deleted while this job waited or loaded it
                raise build_missing_error(slug)
            try:
                yield HistoricalSnapshot(db, head.project_id, slug, head.name, projection)
            finally:
                projection.clear_counts()

    def _load_before_write(self, slug: str, entry: CacheEntry) -> None:
        """Load outside the write lock, so that other writers do not wait for it."""
        if self._has_large_backlog(slug, entry):
            with self._open_latest(slug, entry):
                pass

    def _lock_for_writing(
        self, db: Connection, slug: str, entry: CacheEntry, is_bulk: bool, is_partial_allowed: bool
    ) -> CachedProjection:
        """Return a projection at the head, with its ``use_lock`` held."""
        head = read_head(db, slug)
        if is_partial_allowed and (entry.standby or entry.primary).has_large_backlog(db, head):
            self.load_in_background(slug)
            projection = load_partial_projection(db, head.project_id, head.position)
            cached = CachedProjection(projection, head.project_id, head.name, head.nonce, head.committed_at)
            cached.use_lock.acquire()
            return cached
        if is_bulk:
            (cached := entry.primary.copy_state()).use_lock.acquire()
        else:
            cached = entry.lock_for_writing()
        try:
            cached.apply_commits(db, head)
        except BaseException:
            cached.use_lock.release()
            raise
        return cached

    def _has_large_backlog(self, slug: str, entry: CacheEntry) -> bool:
        with suppress(NotFoundError), self.database.open_connection() as db:
            return entry.primary.has_large_backlog(db, read_head(db, slug))
        return False

    def _estimate_load_bytes(self, slug: str) -> int:
        with self.database.open_connection() as db:
            return estimate_load_bytes(db, read_head(db, slug))

    def _load_project(self, slug: str) -> None:
        try:
            with (
                self._loading_lock,
                suppress(NotFoundError),
                self.heavy_jobs.reserve_memory(self._estimate_load_bytes(slug), slug),
                self.get_snapshot(slug),
            ):
                pass
        except Exception:
            _log.exception("Loading %s failed.", slug)


def find_project(db: Connection, slug: str) -> int:
    """Return a project's id, for work on its tables that needs no labels."""
    id = get_project_id(db, slug)
    if id is None:
        raise build_missing_error(slug)
    return id


def _create_project(db: Connection, slug: str, name: str) -> CachedProjection:
    """Insert the project, and return its empty projection with ``use_lock`` held."""
    try:
        id = db.execute(projects.insert().values(slug=slug, name=name).returning(projects.c.id)).scalar_one()
    except IntegrityError:
        raise ConflictError(t"There is already a project {slug!r}.") from None
    (cached := CachedProjection(id=id, name=name)).use_lock.acquire()
    return cached


def _check_project_id(db: Connection, slug: str, head: Head) -> None:
    if is_project_replaced(slug, head.project_id):
        check_grants(db, slug, head.project_id)
