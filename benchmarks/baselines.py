"""Baselines: tuned scripts that do the same work without the service."""

import csv
import io
import sqlite3
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def run_bare_import(directory, content):
    """Load a CSV file unchecked into one SQLite table with one unique index, and return the database's path."""
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"))
    columns, path = next(rows), directory / f"{uuid.uuid4().hex}.db"
    db = sqlite3.connect(path)
    db.execute("PRAGMA journal_mode=WAL")
    db.execute("PRAGMA synchronous=FULL")
    db.execute(f"CREATE TABLE labels ({', '.join(f'[{name}]' for name in columns)}, UNIQUE (item, annotator))")
    with db:
        db.executemany(f"INSERT INTO labels VALUES ({', '.join('?' * len(columns))})", rows)
    db.close()
    return path


def read_coded_columns(path, *names, where="1"):
    """Read columns of a ``run_bare_import`` as integer codes, by the fastest known method."""
    db = sqlite3.connect(path)
    aggregates = ", ".join(f"group_concat([{name}], char(9))" for name in names)
    cursor = db.execute(f"SELECT {aggregates} FROM labels WHERE {where}")
    cells = [pc.split_pattern(pa.array([text], pa.large_string()), "\t").flatten() for text in cursor.fetchone()]
    db.close()
    return [column.dictionary_encode().indices.to_numpy().astype(np.int64) for column in cells]


def recompute_alpha(path):
    """Return nominal alpha, without an interval, recounted from a ``run_bare_import``."""
    item, label = read_coded_columns(path, "item", "label")
    size, category_count = np.bincount(item), label.max() + 1
    is_paired = size[item] > 1
    cell, counts = np.unique(item[is_paired] * category_count + label[is_paired], return_counts=True)
    cell_size, total = size[cell // category_count], np.bincount(label[is_paired]).astype(float)
    observed = (counts * (cell_size - counts) / (cell_size - 1)).sum()
    return 1 - observed * (total.sum() - 1) / (total.sum() ** 2 - (total**2).sum())
