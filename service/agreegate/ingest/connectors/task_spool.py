"""The parsed tasks of an export, kept in a temporary file so that memory does not grow with their content."""

import copy
import hashlib
import pickle
import weakref
from array import array
from collections.abc import Iterable, Sequence
from typing import Self, overload

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import Array
from agreegate.core.errors import TooLargeError
from agreegate.core.spool_files import SpoolFile
from agreegate.ingest.connectors.events import Task

DIGEST_TYPE = np.dtype("S16")
_MAX_MEMORY_BYTES = 8 * limits.MIB


class TaskSpool(Sequence[Task]):
    """Every access returns a new copy of a task, so changing that has no effect. Not thread-safe."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._file = _TaskFile(tasks)
        self._indices: Sequence[int] = range(len(self._file.offsets) - 1)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Task: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> Task | Self:
        if isinstance(index, slice):
            return self.select_tasks(range(len(self))[index])
        return self._file.read_task(self._indices[index])

    def list_ids(self) -> list[str]:
        return [self._file.ids[index] for index in self._indices]

    def get_digests(self) -> Array:
        """Return each task's ``digest``, with shape (task_count,). Tasks with equal digests are equal."""
        digests: Array = np.frombuffer(self._file.digests, DIGEST_TYPE)[np.array(self._indices, np.int64)]
        return digests

    def select_tasks(self, indices: Iterable[int]) -> Self:
        """Return a view of the tasks at ``indices``, without decoding them."""
        view = copy.copy(self)
        view._indices = array("q", map(self._indices.__getitem__, indices))
        return view


class _TaskFile:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._file = SpoolFile(_MAX_MEMORY_BYTES)
        weakref.finalize(self, self._file.close)
        self.offsets = array("q", [0])
        self.ids: list[str] = []
        self.digests = bytearray()
        for task in tasks:
            if len(self.offsets) > limits.FILE_ROWS:
                raise TooLargeError(t"One import can have at most {limits.FILE_ROWS:,} rows. Split it into several.")
            content = pickle.dumps(task)
            self.offsets.append(self.offsets[-1] + self._file.write(content))
            self.ids.append(task.id)
            self.digests += hashlib.sha256(content).digest()[: DIGEST_TYPE.itemsize]

    def read_task(self, index: int) -> Task:
        self._file.seek(self.offsets[index])
        task: Task = pickle.loads(self._file.read(self.offsets[index + 1] - self.offsets[index]))
        task.digest = bytes(self.digests[index * DIGEST_TYPE.itemsize : (index + 1) * DIGEST_TYPE.itemsize])
        return task
