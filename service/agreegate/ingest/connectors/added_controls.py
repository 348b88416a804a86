"""Detects an object control that seems to have been added to a tool's configuration after annotation began."""

from array import array
from bisect import bisect_left
from collections import Counter

from agreegate.ingest.connectors.events import Task

_MIN_EARLIER_TASKS = 5
_MAX_PROBABILITY = 1e-4


class ControlUsage:
    """Collects when each control is used, one task at a time."""

    def __init__(self) -> None:
        self.control_names: dict[str, None] = {}  # those with a value of any type, in order of appearance
        self._save_times = array("q")
        self._first_save_times: dict[str, int] = {}  # by task
        self._first_use_times: dict[str, int] = {}  # by structured control
        self._use_counts = Counter[str]()

    def add_task(self, task: Task) -> Task:
        """Return ``task``."""
        for annotation in task.annotations:
            self.control_names |= dict.fromkeys(annotation.list_controls())
            if not annotation.skipped:
                time = annotation.updated_at
                self._save_times.append(time)
                self._first_save_times[task.id] = min(time, self._first_save_times.get(task.id, time))
                for name in annotation.structured:
                    self._first_use_times[name] = min(time, self._first_use_times.get(name, time))
                    self._use_counts[name] += 1
        return task

    def find_added_controls(self) -> dict[str, int]:
        """Return the time of first use of each control whose absence before then is improbable at its later rate."""
        save_times, task_times = sorted(self._save_times), sorted(self._first_save_times.values())
        added = {}
        for name, first_use_time in self._first_use_times.items():
            earlier_count = bisect_left(task_times, first_use_time)
            later_count = len(save_times) - bisect_left(save_times, first_use_time)
            use_rate = self._use_counts[name] / (later_count + 1)
            if earlier_count >= _MIN_EARLIER_TASKS and (1 - use_rate) ** earlier_count < _MAX_PROBABILITY:
                added[name] = first_use_time
        return added
