"""Live annotator agreement, disagreement queues and release gates for labelled data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agreegate.core.errors import Problem

if TYPE_CHECKING:
    from agreegate.client import Client
    from agreegate.offline import agreement

__all__ = ["Client", "Problem", "agreement"]


_LAZY_MODULES = {"Client": "agreegate.client", "agreement": "agreegate.offline"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without NumPy or an HTTP client.
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'agreegate' has no attribute {name!r}")
