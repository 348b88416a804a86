import json
import os
import random
import resource
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.storage.database import Database
from agreegate.storage.tables import projects
from sqlalchemy import select

from tests.postgresql import PostgreSQL
from tests.services.operations.load import Load
from tests.studio import LabelStudioSimulator
from tests.support import ADMIN_TOKEN, Server, wait_until

KILL_COUNT = int(os.environ.get("TEST_KILLS", "3"))
STAGED_ROWS = 80_000  # several transactions on SQLite
STAGED_FILE = "item,annotator,label\n" + "".join(f"{row // 2},{'ab'[row % 2]},spam\n" for row in range(STAGED_ROWS))


def send_raw_request(server, path, content, *headers):
    connection = socket.create_connection(("127.0.0.1", server.port))
    lines = [f"POST /api/v1/projects/{path} HTTP/1.1", "Host: test", f"Authorization: Bearer {ADMIN_TOKEN}", *headers]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + content)
    return connection


def limit_file_size(server, byte_count):
    for pid in server.serving_pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY))


def acquire_write_lock(db):
    db.execute(select(projects).with_for_update())


def test_replicas_start_together_and_one_is_killed_repeatedly(tmp_path, new_database):
    url = new_database()
    stable, crashing = Server(tmp_path, url).start(wait=False), Server(tmp_path, url)
    try:
        crashing.start()
        wait_until(stable.is_healthy)
        project, rng, label_counts = stable.create_project(), random.Random(1), []
        with Load(project, project.switch_client(crashing.http)) as load, ThreadPoolExecutor() as pool:
            for _ in range(KILL_COUNT):
                importing = stable.create_project()
                upload = pool.submit(importing.switch_client(crashing.http).upload_file, STAGED_FILE)
                time.sleep(rng.uniform(0, 1.5))
                crashing.kill()
                is_acknowledged = upload.exception() is None
                assert importing.label_item("0", c="ham")["created"] == 1
                label_counts.append(importing.get("")["labels"] - 1)
                assert label_counts[-1] in ((STAGED_ROWS,) if is_acknowledged else (0, STAGED_ROWS))
                crashing.start()
                load.wait_for_progress()
        load.verify_labels()
        print(load.statuses, label_counts)
    finally:
        stable.kill()
        crashing.kill()


@pytest.mark.usefixtures("postgresql")
def test_the_service_survives_a_crash_of_postgresql(tmp_path):
    with PostgreSQL() as database, Server(tmp_path, database.create_database()) as server:
        with Load(server.create_project()) as load:
            database.stop("immediate")
            wait_until(lambda: load.statuses[503])
            assert not server.is_healthy()
            database.start()
            load.wait_for_progress()
        load.verify_labels()
        assert "no response" not in load.statuses


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_refuses_writes_until_space_is_freed(tmp_path):
    with Server(tmp_path) as server:
        project = server.create_project()
        importing = server.create_project()
        with Load(project) as load:
            limit_file_size(server, 100_000)
            wait_until(lambda: load.statuses[503] > 50)
            assert project.get("/agreement")["items"] >= 32
            importing.upload_file(STAGED_FILE, 503)
            limit_file_size(server, resource.RLIM_INFINITY)
            load.wait_for_progress()
        load.verify_labels()
        assert importing.upload_file(STAGED_FILE)["created"] == STAGED_ROWS


@pytest.mark.parametrize("chunked", [False, True])
def test_a_truncated_upload_stores_nothing(server, chunked):
    project, rows = server.create_project(), b"item,annotator,label\n1,a,spam\n1,b,ham\n"
    content, header = rows, "Content-Length: 1000"
    if chunked:
        content, header = b"%x\r\n%b\r\n" % (len(rows), rows), "Transfer-Encoding: chunked"

    with send_raw_request(server, f"{project.slug}/imports", content, header):
        time.sleep(0.3)
    time.sleep(1)

    assert project.get_current_labels() == {}


def test_deliveries_are_stored_although_their_sender_disconnected_during_a_long_write(tmp_path, new_database):
    with Server(tmp_path, new_database()) as server:
        project, studio = server.create_project(), LabelStudioSimulator()
        with Database(server.database_url).begin_transaction() as db:
            acquire_write_lock(db)
            for _ in range(4):
                bodies = [
                    json.dumps(studio.create_annotation(len(studio.tasks) + 1, 1, "spam")).encode() for _ in range(25)
                ]
                path = f"{project.slug}/webhooks/label-studio"
                waiting = [send_raw_request(server, path, body, f"Content-Length: {len(body)}") for body in bodies]
                time.sleep(0.5)
                for connection in waiting:
                    connection.close()

        wait_until(lambda: len(project.get_current_labels()) == 100)


def test_shutdown_completes_the_writes_that_it_accepted(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor() as pool:
        project = server.create_project()
        with Database(server.database_url).begin_transaction():
            waiting = pool.submit(project.label_item, "one", a="ham")
            time.sleep(1)
            server.process.send_signal(signal.SIGTERM)
            time.sleep(1)

        assert (waiting.result()["created"], server.process.wait(30)) == (1, 0)


def test_a_delivery_whose_sender_disconnected_still_delays_shutdown(tmp_path):
    with Server(tmp_path) as server:
        project, body = (
            server.create_project(),
            json.dumps(LabelStudioSimulator().create_annotation(1, 1, "spam")).encode(),
        )
        with Database(server.database_url).begin_transaction():
            with send_raw_request(
                server, f"{project.slug}/webhooks/label-studio", body, f"Content-Length: {len(body)}"
            ):
                time.sleep(0.7)
            server.process.send_signal(signal.SIGTERM)
            time.sleep(2)

        server.process.wait(30)
        server.start()
        assert len(project.get_current_labels()) == 1
