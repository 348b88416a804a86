"""Estimates recomputed by other libraries, from a plain dictionary of labels."""

import krippendorff
import numpy as np
from sklearn.metrics import cohen_kappa_score


def recount_alpha(labels):
    """``labels`` maps (item, annotator) to a category. Returns None where alpha is undefined."""
    items = {item: row for row, item in enumerate({item for item, _ in labels})}
    categories = sorted(set(labels.values()))
    counts = np.zeros((len(items), len(categories)), int)
    for (item, _), label in labels.items():
        counts[items[item], categories.index(label)] += 1
    counts = counts[counts.sum(axis=1) > 1]
    if np.count_nonzero(counts.sum(axis=0)) < 2:
        return None
    return krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")


def recount_kappa(labels, first, second):
    shared = [
        (label, labels[item, second])
        for (item, annotator), label in labels.items()
        if annotator == first and (item, second) in labels
    ]
    return cohen_kappa_score(*zip(*shared, strict=True)) if len({*sum(shared, ())}) > 1 else None
