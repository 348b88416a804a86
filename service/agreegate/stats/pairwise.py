"""Distances whose sums have no formula in moments: ratios, sets and costs."""

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import Array, concatenate_ranges, group_rows
from agreegate.core.errors import InvalidInputError
from agreegate.stats.distances import Distance
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, sum_by_index
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.samples import PerSubset

_MIN_LONG_ROW = 128  # entries from which a row is processed separately
_MIN_TABLE_ENTRIES = 16_384  # and the size of each table, which then fits in the processor's cache
_BLOCK_DISTANCES = 1 << 16  # distances held at once
_GRID_NODES = np.arange(10) - 4.5  # of the interpolation, in steps from the middle of a grid cell
# Per node, the coefficients of its Lagrange polynomial, from the highest power down.
_LAGRANGE = np.array([np.poly(np.delete(_GRID_NODES, index)) for index in range(len(_GRID_NODES))])
_LAGRANGE /= np.array([np.polyval(row, node) for row, node in zip(_LAGRANGE, _GRID_NODES, strict=True)])[:, None]


class Pairwise(Distance):
    """Short rows are summed pair by pair, vectorized over all rows."""

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        sums, transposed = np.zeros(len(points)), self.transpose_distance()
        later_counts = (
            lists.broadcast_rows(np.where(lists.lengths < _MIN_LONG_ROW, lists.offsets[1:], 0))
            - np.arange(len(points))
            - 1
        )
        first, lag = (later_counts > 0).nonzero()[0], 1
        while len(first):
            second = first + lag
            distances = self.compute_pairwise(points[first], points[second]) ** power
            sums[first] += weights[second] * distances
            if transposed is not self:
                distances = transposed.compute_pairwise(points[first], points[second]) ** power
            sums[second] += weights[first] * distances
            first, lag = first[later_counts[first] > lag], lag + 1
        for row in (lists.lengths >= _MIN_LONG_ROW).nonzero()[0].tolist():
            entries = slice(lists.offsets[row], lists.offsets[row + 1])
            sums[entries] = self._sum_long_row(points[entries], weights[entries], power)
        return sums

    def _sum_long_row(self, points: Array, weights: Array, power: int) -> Array:
        return self._sum_cross_distances(points, points, weights, power)

    def _sum_cross_distances(self, points: Array, others: Array, weights: Array, power: int) -> Array:
        others, weights = others[weights != 0], weights[weights != 0]
        sums, step = np.zeros(len(points)), max(_BLOCK_DISTANCES // max(len(others), 1), 1)
        for start in range(0, len(points) if len(others) else 0, step):
            distances = self.compute_pairwise(points[start : start + step, None], others)
            sums[start : start + step] = np.einsum("ij,j", distances**power, weights)
        return sums


class Ratio(Pairwise):
    """Krippendorff's ratio distance, ((a - b) / (a + b))². Two zeros are at distance 0."""

    _STEP, cache_name = 0.1, "ratio"

    def __init__(self, values: Array) -> None:
        self.values = values

    def get_points(self, marginals: MarginalIndex, shares: Array) -> Array:
        return self.values.take(marginals.codes)

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        squares: Array = ((first - second) / np.maximum(first + second, 5e-324)) ** 2
        return squares

    def sum_within_rows(self, counts: ValueCounts, points: Array) -> Array:
        """Rows of one length form a table, whose pairs are slices and need no index arrays."""
        lists, slots = counts.lists, counts.marginals.slot
        if len(slots) < _MIN_TABLE_ENTRIES or lists.lengths.max() >= _MIN_LONG_ROW:
            return super().sum_within_rows(counts, points)
        sums = np.zeros(lists.row_count)
        for length, selected in group_rows(lists.lengths.astype(np.int8)):
            all_rows = np.arange(lists.row_count)[selected] if isinstance(selected, slice) else selected
            for rows in np.array_split(all_rows, len(all_rows) * length // _MIN_TABLE_ENTRIES + 1):
                entries = np.arange(length)[:, None] + lists.offsets.take(rows)
                values, weights = points.take(slots.take(entries)), counts.count.take(entries)
                totals = np.zeros(entries.shape)
                for lag in range(1, length):
                    totals[lag:] += self.compute_pairwise(values[lag:], values[:-lag]) * weights[:-lag]
                sums[rows] = 2 * np.einsum("ij,ij->j", totals, weights)
        return sums

    def compute_unseen_factor(
        self, lists: RaggedIndex, points: Array, shares: Array, disagreement_scale: PerSubset
    ) -> PerSubset:
        """Zero is at the maximum distance, 1, from every other value, so even a small error there has that size."""
        return np.where(lists.sum_rows(shares * (points == 0)) > 0, 1 / disagreement_scale, 1.0)

    def _sum_long_row(self, points: Array, weights: Array, power: int) -> Array:
        is_positive = points > 0
        sums = np.full(len(points), weights[is_positive].sum())
        sums[is_positive] = weights[~is_positive].sum() + self._sum_on_grid(
            np.log(points[is_positive]), weights[is_positive], power
        )
        return sums

    def _sum_on_grid(self, logs: Array, weights: Array, power: int) -> Array:
        """The distance is tanh² of half the difference of logarithms: smooth, so a grid gives it to about 1e-11."""
        step = min(self._STEP, np.ptp(logs) / 16) or self._STEP
        offsets = (logs - logs.min()) / step
        cells = offsets.astype(np.int64)
        offsets -= cells + 0.5
        cell_count, node_count = int(cells.max()) + 1, len(_GRID_NODES)
        moments, terms = np.empty((node_count, cell_count)), weights.astype(float)
        for moment in moments[::-1]:
            moment[:] = np.bincount(cells, terms, cell_count)
            terms *= offsets
        nodes, size = np.arange(node_count)[:, None] + np.arange(cell_count), cell_count + node_count - 1
        grid = sum_by_index(nodes.ravel(), np.einsum("nk,kc->nc", _LAGRANGE, moments).ravel(), size)
        convolved = np.convolve(np.tanh(np.arange(1 - size, size) * step / 2) ** (2 * power), grid, "valid")
        sums = np.zeros(len(logs))
        for coefficients in np.einsum("nk,nc->kc", _LAGRANGE, convolved.take(nodes)):  # Horner's method
            sums *= offsets
            sums += coefficients.take(cells)
        return sums


class Sets(Pairwise):
    """One minus Jaccard's overlap, or one minus MASI (Passonneau, 2006). Two empty sets are at distance 0."""

    _SUBSET_COST, _MAX_SUBSET_SIZE = 6, 16  # the cost is in units of one pair of sets

    def __init__(self, sets: RaggedIndex, members: Array, masi: bool) -> None:
        """``sets`` maps each value code to its ``members``, in ascending order."""
        self._lists, self._members, self._masi = sets, members, masi
        self.cache_name = "masi" if masi else "jaccard"
        self._bound = int(self._members.max(initial=0)) + 1
        word, bit = np.divmod(self._members, 64)
        self._words = np.zeros((self._bound // 64 + 1, sets.row_count), np.uint64)
        np.bitwise_or.at(self._words, (word, self._lists.row_indices), np.uint64(1) << bit.astype(np.uint64))

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        shared = sum(np.bitwise_count(word[first] & word[second]).astype(np.int32) for word in self._words)
        return self._compute_from_sizes(self._lists.lengths[first], self._lists.lengths[second], np.asarray(shared))

    def _compute_from_sizes(self, first: Array, second: Array, shared: Array) -> Array:
        union = first + second - shared
        overlap = shared / np.maximum(union, 1)
        if self._masi:
            overlap *= np.where(shared == np.minimum(first, second), 2 / 3, 1 / 3)
        distances: Array = np.where(shared == union, 0.0, 1 - overlap)
        return distances

    def _sum_long_row(self, points: Array, weights: Array, power: int) -> Array:
        """Small sets are summed through their subsets, and large ones pair by pair. The cutoff minimizes the cost."""
        sizes, cutoffs = self._lists.lengths[points], np.arange(self._MAX_SUBSET_SIZE + 1)
        counts = np.bincount(sizes, minlength=len(cutoffs))[: len(cutoffs)]
        pair_costs = (len(points) ** 2 - counts.cumsum() ** 2) * len(self._words)
        costs = self._SUBSET_COST * (counts << cutoffs).cumsum() + pair_costs
        if costs.min() > limits.SET_WORK:
            raise InvalidInputError(
                "There are too many different large sets to compare. Use the weights 'identity', or filter."
            )
        is_small = sizes <= costs.argmin()
        sums = self._sum_cross_distances(points, points[~is_small], weights[~is_small], power)
        sums[~is_small] += self._sum_cross_distances(points[~is_small], points[is_small], weights[is_small], power)
        sums[is_small] += self._sum_by_subsets(points[is_small], weights[is_small], power)
        return sums

    def _sum_by_subsets(self, points: Array, weights: Array, power: int) -> Array:
        """Sum the distances to all ``points`` without enumerating pairs of sets.

        Given two sets' sizes, their distance depends on the number j of shared members. By Newton's forward formula
        it is a sum over t of its t-th difference times C(j, t), and C(j, t) counts their common subsets of size t.
        """
        sizes = self._lists.lengths[points]
        size_range = np.arange(sizes.max(initial=0) + 1)
        table = self._compute_from_sizes(size_range[:, None, None], size_range[:, None], size_range) ** power
        sums, sets, subset = np.zeros(len(points)), np.arange(len(points)), np.zeros(len(points), np.int64)
        starts, ends = self._lists.offsets[points], self._lists.offsets[points + 1]
        while len(sets):
            size, weight, subset_count = sizes[sets], weights[sets], int(subset.max()) + 1
            weight_by_size = sum_by_index(
                combine_keys(subset, size, len(size_range)), weight, subset_count * len(size_range)
            ).reshape(subset_count, -1)
            by_size = np.einsum("sb,ab->sa", weight_by_size, table[:, :, 0])
            # A set is at distance 0 from itself, so it is left out, and a subset that no other set has ends here.
            sums += sum_by_index(sets, by_size[subset, size] - weight * table[size, size, 0], len(points))
            # Each subset grows by each member of its set that comes after its last.
            extensions = RaggedIndex.from_lengths(ends[sets] - starts)
            member = concatenate_ranges(starts, extensions.lengths)
            _, subset = factorize_keys(
                combine_keys(extensions.broadcast_rows(subset), self._members[member], self._bound),
                subset_count * self._bound,
            )
            is_shared = np.bincount(subset) > 1
            shared_entries = is_shared[subset].nonzero()[0]
            subset = (is_shared.cumsum() - 1)[subset[shared_entries]]
            sets, starts, table = (
                extensions.broadcast_rows(sets)[shared_entries],
                member[shared_entries] + 1,
                np.diff(table),
            )
        return sums


class Costs(Pairwise):
    """The cost of the second value as a label when the first is the gold. An error that is not in ``costs`` costs 1."""

    bounded = False

    def __init__(self, costs: dict[tuple[int, int], float]) -> None:
        self._cost_by_pair = costs
        cells = sorted(costs)
        self._keys = np.array([gold << 32 | label for gold, label in cells] + [1 << 62])
        self._costs = np.array([costs[cell] for cell in cells] + [1.0])

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        keys = first.astype(np.int64) << 32 | second
        indices = self._keys.searchsorted(keys)
        return np.where(first == second, 0.0, np.where(self._keys[indices] == keys, self._costs[indices], 1.0))

    def transpose_distance(self) -> Distance:
        return Costs({(label, gold): cost for (gold, label), cost in self._cost_by_pair.items()})
