"""Process settings for the commands that compute locally and then exit."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from threading import Thread

# Importing SciPy imports every submodule of NumPy. These take over half of that time, and few reports use any.
_LAZY_NUMPY_SUBMODULES = ("f2py", "ma", "polynomial", "random", "testing")
# An array operation releases the GIL, and then waits this long for an importing thread to return it.
_SWITCH_INTERVAL_SECONDS = 0.00005


def configure_libraries() -> None:
    """Import NumPy with the settings that minimize start-up time. Call before anything else imports it."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are too small for a thread pool
    numpy = import_module("numpy")
    for name in _LAZY_NUMPY_SUBMODULES:
        if f"numpy.{name}" not in sys.modules and (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def preload_modules(names: Sequence[str]) -> None:
    """Import the modules ``names`` in another thread, which runs while array operations release the GIL."""
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    Thread(target=lambda: list(map(import_module, names))).start()
