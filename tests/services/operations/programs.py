import os
import shutil

import pytest


def require_program(name):
    """Return the path of the program ``name``. Without it a test is skipped, or fails in CI."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} was not found")
