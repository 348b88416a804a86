"""Sixteen writers that continue through a failure, and the checks that follow it."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
from pytest import approx

from tests import recount
from tests.support import wait_until

WRITER_COUNT = 16
_TIMEOUT_SECONDS = 900


class Load:
    """Each request is a batch of three labels on a new item, sent to one of ``replicas``: views of one project."""

    def __init__(self, *replicas):
        self.replicas = replicas
        self.acknowledged, self.statuses = set(), Counter()
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(WRITER_COUNT)

    def __enter__(self):
        self._writers = [self._pool.submit(self._write_labels, number) for number in range(WRITER_COUNT)]
        self.wait_for_progress()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for writer in self._writers:
            writer.result()
        self._pool.shutdown()

    def wait_for_progress(self):
        target_count = len(self.acknowledged) + 2 * WRITER_COUNT
        wait_until(lambda: len(self.acknowledged) >= target_count, 60)

    def verify_labels(self):
        """Nothing acknowledged is lost, no batch is half stored, and every replica equals a recount."""
        assert self.statuses.keys() <= {200, 503, "no response"}
        for project in self.replicas:
            stored = project.get_current_labels()
            sizes = Counter(item for item, _ in stored)
            assert self.acknowledged <= sizes.keys()
            assert set(sizes.values()) == {3}
            assert project.get_metric_value() == approx(recount.recount_alpha(stored))

    def _write_labels(self, writer):
        rng, deadline = random.Random(writer), time.monotonic() + _TIMEOUT_SECONDS
        for number in itertools.count():
            if self._stop.wait(0.01) or time.monotonic() > deadline:
                return
            item = f"{writer}-{number}"
            labels = [
                {"item": item, "annotator": annotator, "label": rng.choice(("spam", "ham"))} for annotator in "abc"
            ]
            try:
                response = rng.choice(self.replicas).request("POST", "/labels", json={"labels": labels})
            except httpx.TransportError:
                self.statuses["no response"] += 1
                self._stop.wait(0.2)
                continue
            self.statuses[response.status_code] += 1
            if response.status_code == 200:
                self.acknowledged.add(item)
            elif response.status_code == 503:
                assert response.headers["Retry-After"].isdecimal()
                self._stop.wait(0.2)
