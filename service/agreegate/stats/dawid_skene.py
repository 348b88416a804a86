"""The posterior of each item's true class, given each annotator's confusion matrix (Dawid and Skene, 1979)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agreegate.core.arrays import Array, append_value, find_runs
from agreegate.stats.ragged import combine_keys, factorize_keys
from agreegate.stats.ratings import Ratings

# Each annotator's confusion matrix is smoothed with this many pseudo-items per class from the team's matrix. Otherwise
# an annotator without an error would give a posterior of exactly 1.
_PRIOR_ITEMS = 1.0
_EPSILON = 1e-12


@dataclass(frozen=True)
class DawidSkene:
    """An *emission* is an (annotator, value) pair. Only observed ones are stored, so a large crowd stays small."""

    emissions: Array  # annotator * class_count + value code, ascending
    log_likelihood: Array  # per emission and true class; then the team's, per value and true class
    log_prior: Array
    rounds: int

    def predict_probabilities(self, ratings: Ratings) -> Array:
        """Return the posteriors, of shape (row_count, class_count). An unseen emission has the team's likelihood."""
        keys = combine_keys(ratings.annotator, ratings.codes, len(self.log_prior))
        indices = self.emissions.searchsorted(keys)
        is_known = append_value(self.emissions, -1).take(indices) == keys
        columns = np.where(is_known, indices, len(self.emissions) + ratings.codes)
        matrix = _build_matrix(ratings, columns, len(self.log_likelihood))
        return _compute_posterior(matrix @ self.log_likelihood, self.log_prior)[0]


def fit_dawid_skene(ratings: Ratings, rounds: int = 100, tolerance: float = 1e-5) -> DawidSkene:
    """Fit by expectation-maximisation from the vote shares, until the mean log evidence converges."""
    class_count, weight = ratings.code_count, ratings.sample.weight.astype(float)
    keys = combine_keys(ratings.annotator, ratings.codes, class_count)
    emissions, columns = factorize_keys(keys, int(keys.max(initial=0)) + 1)
    annotators, codes = np.divmod(emissions, class_count)
    starts, lengths = find_runs(annotators)
    incidence = _build_matrix(ratings, columns, len(emissions))
    weighted_transpose = _build_matrix(ratings, columns, len(emissions), ratings.lists.broadcast_rows(weight)).T

    posterior = _build_matrix(ratings, ratings.codes, class_count).toarray() / ratings.lists.lengths[:, None]
    objective, round_count = -np.inf, 0
    while True:
        round_count += 1
        counts = weighted_transpose @ posterior
        team = np.eye(class_count) + 1 / class_count
        np.add.at(team, codes, counts)
        team /= team.sum(axis=0)
        totals = np.add.reduceat(counts, starts).repeat(lengths, axis=0) if len(emissions) else counts
        log_likelihood = np.log((counts + _PRIOR_ITEMS * team[codes]) / (totals + _PRIOR_ITEMS))
        log_prior = np.log((np.einsum("i,ik", weight, posterior) + _EPSILON) / (weight.sum() + class_count * _EPSILON))
        posterior, log_evidence = _compute_posterior(incidence @ log_likelihood, log_prior)
        previous, objective = objective, np.einsum("i,i", weight, log_evidence) / max(weight.sum(), 1)
        if round_count == rounds or abs(objective - previous) < tolerance:
            return DawidSkene(emissions, np.concatenate((log_likelihood, np.log(team))), log_prior, round_count)


def _build_matrix(ratings: Ratings, columns: Array, column_count: int, values: Array | None = None) -> Any:
    from scipy.sparse import csr_array  # slow to import, and most requests never need it

    values = np.ones(len(columns)) if values is None else values
    return csr_array((values, columns, ratings.lists.offsets), (ratings.lists.row_count, column_count))


def _compute_posterior(log_likelihood: Array, log_prior: Array) -> tuple[Array, Array]:
    """Return each row's class probabilities, which overwrite ``log_likelihood``, and its log evidence."""
    # NumPy reduces along short rows slowly, so the class axis goes first.
    by_class = np.add(log_likelihood.T, log_prior[:, None], order="C")
    maximum = by_class.max(axis=0)
    by_class -= maximum
    np.exp(by_class, out=by_class)
    total = by_class.sum(axis=0)
    np.divide(by_class.T, total[:, None], out=log_likelihood)
    return log_likelihood, maximum + np.log(total)
