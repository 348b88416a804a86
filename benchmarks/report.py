"""``agreegate report`` beside a script with pandas and krippendorff, each from its start as a process.

The script checks nothing and gives alpha alone, without an interval.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import harness, workloads
from tests.support import AGREEGATE

TARGETS = {"team": 2, "crowd": 3}
SCRIPT = """
import sys
import krippendorff, numpy, pandas

rows, columns = (column.factorize()[0] for _, column in pandas.read_csv(sys.argv[1], usecols=[0, 2]).items())
shape = (rows.max() + 1, columns.max() + 1)
votes = numpy.bincount(numpy.ravel_multi_index((rows, columns), shape), minlength=shape[0] * shape[1])
print(krippendorff.alpha(value_counts=votes.reshape(shape), level_of_measurement="nominal"))
"""


def main():
    options = harness.build_argument_parser(__doc__).parse_args()
    for name, target in TARGETS.items():
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "labels.csv")
            file.write_bytes(workloads.simulate_workload(name, options.labels, options.seed).to_csv())
            run_report = partial(
                subprocess.check_output, [AGREEGATE, "report", file, "--json"], stderr=subprocess.DEVNULL
            )
            run_script = partial(subprocess.check_output, [sys.executable, "-c", SCRIPT, file])
            assert abs(json.loads(run_report())["metrics"]["krippendorff_alpha"]["value"] - float(run_script())) < 1e-9
            harness.print_result(
                name, harness.measure_seconds(run_report, 7), harness.measure_seconds(run_script, 7), target
            )


if __name__ == "__main__":
    main()
