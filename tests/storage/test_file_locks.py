import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core.errors import LockTimeoutError, UnavailableError
from agreegate.storage.database import Database
from agreegate.storage.file_locks import FileLocks
from agreegate.storage.migration import prepare_database

from tests.support import InProcess


def test_only_existing_projects_keep_a_lock_file(tmp_path):
    with InProcess(f"sqlite:///{tmp_path}/agreegate.db") as api:
        directory = tmp_path / "agreegate.db-locks"
        initial_names, project = set(directory.iterdir()), api.create_project()
        project.label_item("one", a="ham")
        assert len(set(directory.iterdir()) - initial_names) == 1

        assert project.request("DELETE", "").status_code == 204
        for slug in (project.slug, "../missing", "x" * 1000):
            with api.service.store.database.begin_transaction(slug):
                pass

        assert set(directory.iterdir()) == initial_names


def test_a_project_lock_excludes_others_while_its_file_is_deleted(tmp_path):
    locks, counter = FileLocks(str(tmp_path / "agreegate.db"), 30), [0]

    def increment_counter(index):
        descriptor = locks.lock_project("demo")
        value = counter[0]
        time.sleep(0.0005)
        counter[0] = value + 1
        if index % 2:
            locks.delete_project_file("demo")
        os.close(descriptor)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(increment_counter, range(200)))

    assert counter == [200]


def test_the_database_lock_passes_to_a_waiter_before_its_holder_reacquires_it(tmp_path):
    locks, order, has_started = FileLocks(str(tmp_path / "agreegate.db"), 30), [], threading.Event()

    def record_acquisition(name):
        has_started.set()
        descriptor = locks.lock_database()
        order.append(name)
        os.close(descriptor)

    with ThreadPoolExecutor(1) as threads:
        descriptor = locks.lock_database()
        threads.submit(record_acquisition, "waiter")
        has_started.wait()
        time.sleep(0.2)
        os.close(descriptor)
        record_acquisition("holder")

    assert order == ["waiter", "holder"]


def test_a_wait_times_out_and_does_not_keep_the_lock(tmp_path):
    path = str(tmp_path / "agreegate.db")
    descriptor = FileLocks(path, 30).lock_project("demo")

    with pytest.raises(LockTimeoutError):
        FileLocks(path, 0.05).lock_project("demo")
    with pytest.raises(LockTimeoutError):
        FileLocks(path, 30).lock_project("demo", 0.05)
    os.close(descriptor)

    os.close(FileLocks(path, 30).lock_project("demo"))


def test_an_unusable_lock_directory_is_reported(tmp_path):
    (tmp_path / "agreegate.db-locks").touch()
    database = Database(f"sqlite:///{tmp_path}/agreegate.db")

    with pytest.raises(UnavailableError, match=r"Cannot open the database: .*agreegate\.db-locks"):
        prepare_database(database)
    database.engine.dispose()
