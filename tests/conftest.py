import os

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.postgresql import PostgreSQL, find_binaries  # noqa: E402
from tests.support import InProcess, Server  # noqa: E402


@pytest.fixture(scope="session")
def postgresql():
    if not find_binaries():
        reason = "PostgreSQL's initdb and pg_ctl were not found, so only SQLite is tested"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes empty databases of each kind in turn, and returns their URLs."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").create_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/agreegate.db"


@pytest.fixture(scope="session")
def api(new_database):
    """The application in this process, on each kind of database."""
    with InProcess(new_database()) as running:
        yield running


@pytest.fixture
def project(api):
    return api.create_project()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server process on SQLite, for the command line, the client and browsers."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running
