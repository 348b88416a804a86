"""What `agreegate report` imports, in a new process."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from agreegate.cli import agreegate

agreegate(["report", sys.argv[1], "--json"], standalone_mode=False)
unused_modules = {"babel", "flask", "marshmallow", "numpy.f2py.rules", "pandas", "rich", "sqlalchemy", "unittest"}
unused_modules |= {"numpy.ma.core", "numpy.polynomial.legendre", "numpy.random.mtrand"}
assert not unused_modules & set(sys.modules), unused_modules & set(sys.modules)

import numpy.testing

numpy.testing.assert_equal(numpy.sort(numpy.random.default_rng(0).permutation(2)), numpy.ma.array([0, 1]))
"""
ROWS = [(1, "ana", "spam"), (1, "bo", "spam"), (2, "ana", "ham"), (2, "bo", "spam")]
FILES = {
    "labels.csv": "item,annotator,label\n" + "".join(f"{item},{name},{label}\n" for item, name, label in ROWS),
    "labels.json": json.dumps([dict(zip(("item", "annotator", "label"), row, strict=True)) for row in ROWS]),
}


@pytest.mark.parametrize("file_name", FILES)
def test_report_imports_no_unused_library_and_lazy_modules_still_load(tmp_path, file_name):
    path = tmp_path / file_name
    path.write_text(FILES[file_name])

    result = subprocess.run([sys.executable, "-W", "error", "-c", SCRIPT, path], capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["metrics"]["percent_agreement"]["value"] == 0.5
