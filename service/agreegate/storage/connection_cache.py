"""Reuses SQLite's ``Connection`` objects: a checkout from SQLAlchemy's pool costs five times a request's query."""

from typing import Any

from sqlalchemy import Connection, Engine, event


class ConnectionCache:
    """The idle connections of ``engine``, last in first out. ``engine.dispose()`` closes them."""

    def __init__(self, engine: Engine, max_idle_count: int) -> None:
        self._engine, self._max_idle_count = engine, max_idle_count
        self._idle_connections: list[_CachedConnection] = []
        event.listen(engine, "engine_disposed", self._close_connections)

    def open_connection(self) -> Connection:
        try:
            return self._idle_connections.pop()
        except IndexError:
            return _CachedConnection(self._engine, self._idle_connections, self._max_idle_count)

    def _close_connections(self, _: Engine) -> None:
        connections, self._idle_connections = self._idle_connections, []
        while connections:
            connection = connections.pop()
            connection.detach()
            connection.close()


class _CachedConnection(Connection):
    """Leaving its ``with`` block rolls back, as the pool does, and appends it to ``idle_connections``."""

    def __init__(self, engine: Engine, idle_connections: list[_CachedConnection], max_idle_count: int) -> None:
        super().__init__(engine)
        self._idle_connections, self._max_idle_count, self._pool = idle_connections, max_idle_count, engine.pool

    def __exit__(self, error_type: Any, *_: Any) -> None:
        is_open = not self.closed and self.engine.pool is self._pool
        is_reusable = is_open and error_type is None and not self.dispatch.before_cursor_execute  # has no listener
        if is_reusable and len(self._idle_connections) < self._max_idle_count:
            self.rollback()
            self.connection.rollback()
            self._idle_connections.append(self)
        else:
            self.close()
