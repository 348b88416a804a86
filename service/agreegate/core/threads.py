"""Background threads, which do not delay the exit of their process."""

import threading
from collections.abc import Callable

from agreegate.core.errors import UnavailableError


def start_thread(name: str, target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Raise UnavailableError if the process is at its thread limit."""
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise UnavailableError("The service has reached its limit of threads. Send the request again.") from error
    return thread


class ProjectThreads:
    """Runs ``target(slug)`` in at most one thread for each slug."""

    def __init__(self, name: str, target: Callable[[str], None]) -> None:
        self._name, self._target = name, target
        self._threads: dict[str, threading.Thread] = {}
        self._lock = threading.Lock()

    def ensure_thread(self, slug: str) -> threading.Thread:
        """Return the running thread of ``slug``, or a new one."""
        with self._lock:
            if slug not in self._threads:
                self._threads[slug] = start_thread(self._name, self._run_target, slug)
            return self._threads[slug]

    def is_running(self, slug: str) -> bool:
        with self._lock:
            return slug in self._threads

    def _run_target(self, slug: str) -> None:
        try:
            self._target(slug)
        finally:
            with self._lock:
                del self._threads[slug]
