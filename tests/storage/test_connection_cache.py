import pytest
from agreegate.storage.database import Database, execute_sql


@pytest.fixture
def database(tmp_path):
    return Database(f"sqlite:///{tmp_path}/agreegate.db")


def test_a_reused_connection_has_no_open_transaction(database):
    with database.open_connection() as first:
        for sql in ("CREATE TABLE numbers (value)", "BEGIN", "INSERT INTO numbers VALUES (1)"):
            execute_sql(first, sql)

    with database.open_connection() as second, database.open_connection() as concurrent:
        assert second is first
        assert concurrent is not first
        assert execute_sql(second, "SELECT count(*) FROM numbers").fetchall() == [(0,)]


def test_disposing_the_engine_closes_idle_connections(database, tmp_path):
    with database.open_connection() as db:
        execute_sql(db, "CREATE TABLE numbers (value)")
    assert (tmp_path / "agreegate.db-wal").exists()

    database.engine.dispose()

    assert not (tmp_path / "agreegate.db-wal").exists()
