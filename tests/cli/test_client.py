import threading
from datetime import UTC, datetime

import numpy as np
import pytest
from agreegate import Client, Problem

from tests.support import ADMIN_TOKEN, Server


@pytest.fixture
def client(server):
    with Client(server.url, ADMIN_TOKEN) as connected:
        yield connected


def test_any_number_of_labels_are_sent_in_batches_and_read_in_pages(client):
    project = client.create_project("batched", [{"name": "score", "scale": "interval"}])
    timestamp = datetime(2026, 3, 2, tzinfo=UTC)
    labels = (
        {"item": n // 2, "annotator": n % 2, "label": np.float64(n // 2), "labeled_at": timestamp} for n in range(2400)
    )

    assert project.send(labels, batch_size=1000)["created"] == 2400
    assert len(list(project.labels())) == 2400
    assert project.gate()["verdict"] == "pass"


def test_an_error_response_carries_the_problem_document(client, server):
    project = client.project(server.create_project().slug)

    with pytest.raises(Problem) as raised:
        project.send([{"item": 1, "annotator": "a", "label": "eggs"}])

    assert (raised.value.status, raised.value.extra["errors"][0]["pointer"]) == (422, "/labels/0/label")


def test_nan_is_rejected_instead_of_withdrawing_the_label(client, server):
    with pytest.raises(Problem, match="NaN"):
        client.project(server.create_project().slug).send([{"item": 1, "annotator": "a", "label": float("nan")}])


def test_sending_waits_for_a_service_that_is_restarting(tmp_path):
    with Server(tmp_path) as server, Client(server.url, ADMIN_TOKEN, retries=6) as client:
        project = client.project(server.create_project().slug)
        server.kill()
        restart = threading.Thread(target=server.start)
        restart.start()

        assert project.send([{"item": 1, "annotator": "a", "label": "ham"}])["created"] == 1
        restart.join()
