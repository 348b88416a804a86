"""How often each estimate's 95% interval misses the true value, on simulated labels.

    python -m benchmarks.coverage [--only TEXT] [--uncorrected]

A wrong pass is a lower bound above the true value; a wrong fail is an upper bound below it. Each should happen 2.5% of
the time. Cells with more than 5% of wrong passes are listed. An undefined interval counts as neither.
"""

import argparse
import itertools
import sys
import zlib
from functools import partial

import numpy as np
from agreegate.stats.intervals import UncorrectedConfidence, compute_interval
from scipy.special import ndtri

from benchmarks.coverage_models import ERROR_MODELS, ESTIMATORS, SCALES, Design, fit_alpha, simulate_labels

ALPHA, NOMINAL, NORMAL = "krippendorff_alpha", "nominal, 3 classes", "interval, normal"
MAX_WRONG_PASS_PERCENT = 5


def make_group_sizes(group_count, sigma):
    """Return log-normal sizes with a mean near 8. A ``sigma`` of 1.5 puts 46% of the items in one of ten groups."""
    sizes = np.exp(sigma * ndtri((np.arange(group_count) + 0.5) / group_count))
    return np.maximum(np.rint(8 * sizes / sizes.mean()), 1).astype(np.int64)


def make_grouped_grid(sigma):
    designs = [
        Design(make_group_sizes(group_count, sigma), 2, correlation)
        for correlation, group_count in itertools.product((0.1, 0.3), (10, 30, 100))
    ]
    return ("near misses", "slips"), (0.5, 0.7, 0.9), designs


# Per layout, the error models, the true alphas and the designs. A cell is one of each.
GRIDS = {
    "no groups": (
        ERROR_MODELS,
        (0.5, 0.7, 0.9, 0.97),
        [Design.create_ungrouped(*counts) for counts in itertools.product((20, 50, 200), (2, 4))],
    ),
    "equal groups": make_grouped_grid(0),
    "uneven groups": make_grouped_grid(1.5),
}
ROWS = [
    *((ALPHA, scale, "no groups") for scale in SCALES),
    *itertools.product([ALPHA], (NOMINAL, NORMAL), ("equal groups", "uneven groups")),
    *(
        (metric, NORMAL if metric.startswith("icc") else NOMINAL, layout)
        for metric, layout in itertools.product(ESTIMATORS, ("no groups", "equal groups", "uneven groups"))
        if metric != ALPHA
    ),
]


def find_error_rate(simulate, true_alpha, correlation):
    """Return by bisection the error rate at which alpha is near ``true_alpha``."""
    low, high, design = 0.0, 1.0, Design.create_ungrouped(10_000, 2, correlation)
    for _ in range(11):
        middle = (low + high) / 2
        low, high = (middle, high) if fit_alpha(simulate(middle, design)).value > true_alpha else (low, middle)
    return middle


def compute_true_value(simulate, metric, error_rate, design):
    population = Design.create_ungrouped(300_000, design.label_count, design.correlation)
    return np.ravel(ESTIMATORS[metric](simulate(error_rate, population)).value)[0]


def measure_error_percentages(labels, metric, true_value, confidence):
    """Return the percentages of wrong passes and of wrong fails among the replicates in ``labels``."""
    if metric.startswith("icc"):
        low, high = ESTIMATORS[metric](labels, confidence).bounds
    else:
        low, high, _ = compute_interval(ESTIMATORS[metric](labels), confidence)
    return 100 * np.mean(low > true_value), 100 * np.mean(high < true_value)


def simulate_cells(rng, metric, scale, layout, replicates, confidence):
    """Yield each cell's description, and its percentages of wrong passes and wrong fails."""
    error_models, true_alphas, designs = GRIDS[layout]
    for error_model, true_alpha in itertools.product(error_models, true_alphas):
        simulate, populations = partial(simulate_labels, rng, scale, error_model), {}
        for design in designs:
            if (key := (design.label_count, design.correlation)) not in populations:
                error_rate = find_error_rate(simulate, true_alpha, design.correlation)
                populations[key] = error_rate, compute_true_value(simulate, metric, error_rate, design)
            error_rate, true_value = populations[key]
            description = (
                f"{error_model}; alpha {true_alpha}; {design.group_sizes.sum()} items in {len(design.group_sizes)} "
                f"clusters, correlation {design.correlation}; {design.label_count} labels each"
            )
            labels = simulate(error_rate, design, replicates)
            yield description, *measure_error_percentages(labels, metric, true_value, confidence)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="simulate only the rows whose name contains this text")
    parser.add_argument("--uncorrected", action="store_true", help="use the formulas of version 0.1.0")
    options = parser.parse_args()
    confidence, exit_code = UncorrectedConfidence(0.95) if options.uncorrected else 0.95, 0
    print(f"{'':<60}{'wrong passes %':>16}{'wrong fails %':>16}\n{'':<60}{'mean   worst':>16}{'mean   worst':>16}")
    for row in ROWS:
        if options.only not in (name := "; ".join(row)):
            continue
        rng = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
        descriptions, passes, fails = zip(*simulate_cells(rng, *row, options.replicates, confidence), strict=True)
        print(f"{name:<60}{np.mean(passes):8.1f}{max(passes):8.1f}{np.mean(fails):8.1f}{max(fails):8.1f}", flush=True)
        for description, percentage in zip(descriptions, passes, strict=True):
            if percentage > MAX_WRONG_PASS_PERCENT:
                print(f"    {percentage:.1f}% wrong passes: {description}")
                exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
