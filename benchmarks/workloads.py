"""Simulated labels in four shapes with different bottlenecks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

FIRST_DAY = np.datetime64("2026-01-01T00:00:00")
SECONDS_PER_DAY = 86_400
ITEMS_PER_GROUP = 10
ROWS_PER_FILE = 5_000_000


class Shape(NamedTuple):
    labels_per_item: int
    annotators: int
    categories: int


SHAPES = {
    "team": Shape(3, 12, 5),
    "crowd": Shape(5, 2_000, 20),
    "dense": Shape(50, 2_500, 10),
    "wide": Shape(3, 30, 1_000),
}


def format_codes(prefix, codes):
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(codes).cast(pa.string()), 4, "0"), "")


@dataclass(frozen=True)
class Workload:
    """Integer columns, a row per label, in order of time."""

    shape: Shape
    item: np.ndarray
    annotator: np.ndarray
    label: np.ndarray
    second: np.ndarray
    source: np.ndarray

    @property
    def categories(self):
        return format_codes("class-", np.arange(self.shape.categories)).to_pylist()

    def to_table(self, grouped=False, scale="nominal"):
        if scale in ("interval", "ratio"):
            label = pa.array(self.label + np.random.default_rng(0).integers(0, 1000, len(self.label)) / 1000)
        elif scale == "multilabel":
            label = pc.binary_join_element_wise(
                format_codes("class-", self.label), format_codes("class-", self.item % 3), "|"
            )
        else:
            label = format_codes("class-", self.label)
        columns = {
            "item": format_codes("item-", self.item),
            "annotator": format_codes("person-", self.annotator),
            "label": label,
            "labeled_at": np.datetime_as_string(FIRST_DAY + self.second, timezone="UTC"),
            "source": format_codes("source-", self.source),
        }
        return pa.table(
            columns | ({"group": format_codes("document-", self.item // ITEMS_PER_GROUP)} if grouped else {})
        )

    def to_files(self, grouped=False, scale="nominal"):
        """Return the labels as few CSV files as fit the service's limit on a file's size."""
        slices = (slice(start, start + ROWS_PER_FILE) for start in range(0, len(self.item), ROWS_PER_FILE))
        return [self.to_csv(grouped, scale, rows) for rows in slices]

    def to_csv(self, grouped=False, scale="nominal", rows=slice(None)):
        table, body = self.to_table(grouped, scale)[rows], pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
        return ",".join(table.column_names).encode() + b"\n" + body.getvalue().to_pybytes()


def simulate_workload(name, labels=1_000_000, seed=1):
    """Classes get rarer with rank; each annotator is right 70 to 90% of the time; labelling takes 90 days."""
    shape, rng = SHAPES[name], np.random.default_rng(seed)
    item_count = labels // shape.labels_per_item
    # Sorted draws, spread apart by their rank, are distinct; a random rotation of the pool makes them uniform.
    draws = rng.integers(0, shape.annotators - shape.labels_per_item + 1, (item_count, shape.labels_per_item))
    panels = np.sort(draws) + np.arange(shape.labels_per_item) + rng.integers(0, shape.annotators, (item_count, 1))
    annotator = panels.ravel() % shape.annotators
    item = np.arange(item_count).repeat(shape.labels_per_item)

    frequency = 1 / np.arange(1, shape.categories + 1)
    label = rng.choice(shape.categories, item_count, p=frequency / frequency.sum())[item]
    is_error = rng.random(len(item)) > rng.uniform(0.7, 0.9, shape.annotators)[annotator]
    label[is_error] = (label[is_error] + rng.integers(1, shape.categories, is_error.sum())) % shape.categories

    second = item * 87 * SECONDS_PER_DAY // item_count + rng.integers(0, 3 * SECONDS_PER_DAY, len(item))
    order = second.argsort()
    source = rng.integers(0, 8, item_count)[item]
    return Workload(shape, *(column[order] for column in (item, annotator, label, second, source)))
