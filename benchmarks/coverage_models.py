"""Simulated labels on every scale, with or without groups, and the estimates to compute on them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from agreegate.stats import kappas
from agreegate.stats.coefficients import PooledCoefficients
from agreegate.stats.distances import Distance, Identity, Ranks, Squared
from agreegate.stats.icc import compute_icc
from agreegate.stats.linearization import estimate_proportion
from agreegate.stats.one_vs_rest import CategoryChoices
from agreegate.stats.pairwise import Ratio, Sets
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import ClusteredSample, Membership, RepeatedMeasuresSample, WeightedSample
from scipy.special import ndtri

# Each item has a latent, normally distributed state. An annotator observes it with noise (a near miss), or observes
# an independent state (a slip). Each model maps an error rate to the noise's variance and the slip probability.
ERROR_MODELS = {
    "near misses": lambda rate: (rate, 0),
    "slips": lambda rate: (0, rate),
    "near misses, 1% slips": lambda rate: (rate, 0.01),
}


def make_categorical_scale(shares, distance):
    cuts = ndtri(np.cumsum(shares)[:-1])
    return 1, lambda states: (cuts.searchsorted(states[..., 0]), distance, None)


def make_numeric_scale(transform, distance_type):
    def encode_states(states):
        steps = np.rint(10 * states[..., 0]).astype(np.int64)
        values, codes = np.unique(transform(np.arange(steps.min(), steps.max() + 1) / 10), return_inverse=True)
        return codes.take(steps - steps.min()), distance_type(values), values

    return 1, encode_states


def make_multilabel_scale(shares, masi):
    bits = np.arange(len(shares))
    owner, member = ((np.arange(1 << len(bits))[:, None] >> bits) & 1).nonzero()
    distance = Sets(RaggedIndex.from_row_indices(owner, 1 << len(bits)), member, masi)
    return len(bits), lambda states: ((states < ndtri(shares)) @ (1 << bits), distance, None)


def encode_counts(states):
    codes = (2 * np.exp(states[..., 0])).astype(np.int64)
    values = np.arange(codes.max() + 1.0)
    return codes, Ratio(values), values


# Per scale, the dimension of the state and a function from states to value codes, distance and numeric values.
SCALES = {
    "nominal, 3 classes": make_categorical_scale([0.6, 0.3, 0.1], Identity()),
    "ordinal, 5 even levels": make_categorical_scale([0.2] * 5, Ranks(np.arange(5.0))),
    "ordinal, 80% on one level": make_categorical_scale([0.8, 0.08, 0.06, 0.04, 0.02], Ranks(np.arange(5.0))),
    "interval, normal": make_numeric_scale(lambda state: state, Squared),
    "interval, long-tailed": make_numeric_scale(np.exp, Squared),
    "ratio, log-normal": make_numeric_scale(lambda state: np.exp(0.7 * state), Ratio),
    "ratio, counts with zeros": (1, encode_counts),
    "masi, 4 common labels": make_multilabel_scale([0.5, 0.4, 0.3, 0.2], True),
    "masi, 6 rare labels": make_multilabel_scale([0.2, 0.1, 0.05, 0.05, 0.02, 0.02], True),
    "jaccard, 4 common labels": make_multilabel_scale([0.5, 0.4, 0.3, 0.2], False),
}


class Design(NamedTuple):
    """``correlation`` is that of the items' states, and of their errors, within a group."""

    group_sizes: np.ndarray
    label_count: int
    correlation: float = 0.0

    @classmethod
    def create_ungrouped(cls, item_count, label_count, correlation=0.0):
        return cls(np.ones(item_count, np.int64), label_count, correlation)

    def create_sample(self, replicates):
        """Return a sample with one subset per replicate."""
        item_count = self.group_sizes.sum()
        rows = np.arange(item_count * replicates)
        if self.group_sizes.max() == 1:
            return WeightedSample(np.ones(len(rows)), rows // item_count, replicates)
        group = np.arange(len(self.group_sizes) * replicates).repeat(np.tile(self.group_sizes, replicates))
        return ClusteredSample(np.ones(len(rows)), rows // item_count, replicates, Membership(rows, group, len(rows)))


class Labels(NamedTuple):
    design: Design
    sample: WeightedSample
    codes: np.ndarray  # items by annotators
    gold: np.ndarray
    distance: Distance
    values: np.ndarray | None

    @property
    def ratings(self):
        row_count, label_count = self.codes.shape
        row_index, annotator = (
            RaggedIndex.from_lengths(np.full(row_count, label_count)),
            np.tile(np.arange(label_count), row_count),
        )
        return Ratings(self.sample, row_index, annotator, self.codes.ravel(), self.codes.max() + 1)


def simulate_labels(rng, scale, error_model, error_rate, design, replicates=1):
    (dimension, encode_states), (sizes, label_count, correlation) = SCALES[scale], design
    sizes = np.tile(sizes, replicates)
    state, noise = (rng.standard_normal((sizes.sum(), width, dimension), np.float32) for width in (1, label_count))
    if correlation:
        group_state = rng.standard_normal((len(sizes), 1, dimension), np.float32).repeat(sizes, axis=0)
        state = correlation**0.5 * group_state + (1 - correlation) ** 0.5 * state
        precision = 1 / correlation - 1
        error_rate = rng.beta(error_rate * precision, (1 - error_rate) * precision, (len(sizes), 1, 1)).repeat(sizes, 0)
    variance, slip_probability = ERROR_MODELS[error_model](error_rate)
    variance = np.where(rng.random((len(state), label_count, 1)) < slip_probability, 1, variance).astype(np.float32)
    observed = np.sqrt(1 - variance) * state + np.sqrt(variance) * noise
    codes, distance, values = encode_states(np.concatenate((state, observed), axis=1))
    return Labels(design, design.create_sample(replicates), codes[:, 1:], codes[:, 0], distance, values)


def fit_alpha(labels):
    return PooledCoefficients(labels.ratings.value_counts).compute_alpha(labels.distance)


def fit_peer_kappa(labels):
    own, others = labels.codes[:, 0], labels.codes[:, 1:]
    row_index = RaggedIndex.from_lengths(np.full(len(own), others.shape[1]))
    pairs = RepeatedMeasuresSample(labels.sample, row_index, np.ones(others.size))
    return kappas.compute_kappa(
        pairs, row_index.broadcast_rows(own), others.ravel(), labels.codes.max() + 1, labels.distance
    )


def select_rarest_category(labels):
    is_selected, sample, label_count = labels.codes == labels.gold.max(), labels.sample, labels.design.label_count
    rows = is_selected.any(axis=1).nonzero()[0]
    first, second = 1.0 * is_selected[rows].T if label_count == 2 else (is_selected[rows].mean(axis=1),) * 2
    selected = sample.take_rows(rows, sample.subset_index[rows], sample.subset_count)
    sizes = np.full(len(rows), float(label_count))
    return CategoryChoices(labels.design.create_sample(1), selected, first, second, sizes, label_count)


def fit_icc(model, averaged, labels, confidence=0.95):
    return compute_icc(labels.ratings, labels.values, model, averaged, confidence)


ESTIMATORS = {
    "krippendorff_alpha": fit_alpha,
    "conger_kappa": lambda labels: kappas.compute_conger_kappa(labels.ratings, labels.distance),
    "light_kappa": lambda labels: kappas.compute_light_kappa(labels.ratings, labels.distance),
    "peer_kappa": fit_peer_kappa,
    "gold_accuracy": lambda labels: estimate_proportion(labels.sample, labels.codes[:, 0] != labels.gold),
    "self_agreement": lambda labels: estimate_proportion(labels.sample, np.ptp(labels.codes, axis=1) > 0),
    "category_agreement": lambda labels: select_rarest_category(labels).compute_agreement(),
    "category_kappa": lambda labels: select_rarest_category(labels).compute_kappa(),
    "icc_1_1": partial(fit_icc, 1, False),
    "icc_2_1": partial(fit_icc, 2, False),
    "icc_3_k": partial(fit_icc, 3, True),
}
