"""Agreement on rankings. Each pair of categories is a sub-question, with the values before, tied and after."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import Array, group_rows
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.stats.linearization import CoefficientResult, add_error, ignore_float_errors
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, split_into_blocks, sum_by_index
from agreegate.stats.ratings import ValueCounts
from agreegate.stats.sparse import SparseMatrix, build_matrix

_BLOCK_PAIRS = 1 << 18  # pairs of categories held at once
_NEEDS_SHARED_PAIR = Message("No two annotators ranked the same two categories on an item.")


class RankingTable:
    """One row per value code. ``members`` are ascending category ranks, and ``positions`` their ranking positions."""

    def __init__(self, rankings: Sequence[bytes], category_count: int) -> None:
        """Each of ``rankings`` holds (member, position) pairs of ``uint16``, sorted by member."""
        self.category_count = category_count
        self.lists = RaggedIndex.from_lengths(np.fromiter(map(len, rankings), np.int64, len(rankings)) // 4)
        entries = np.frombuffer(b"".join(rankings), np.uint16).astype(np.int64)
        self.members, self.positions = entries[0::2].copy(), entries[1::2].copy()
        self.pair_counts = _count_pairs(self.lists.lengths)
        self._last_fit: tuple[ValueCounts, RankingCoefficients] | None = None  # callers request both metrics in turn

    def get_coefficients(self, counts: ValueCounts) -> RankingCoefficients:
        if (last_fit := self._last_fit) is None or last_fit[0] is not counts:
            last_fit = self._last_fit = counts, RankingCoefficients(self, counts)
        return last_fit[1]

    def compare_rankings(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return, per pair of value codes, the total distance over their shared sub-questions, and the shared count."""
        bound = max(self.lists.row_count, 1)
        keys = combine_keys(np.minimum(first, second), np.maximum(first, second), bound)
        keys, inverse = factorize_keys(keys, bound * bound)
        first, second = np.divmod(keys, bound)
        totals, shared_counts = np.zeros(len(keys)), self.pair_counts.take(first).astype(float)
        unequal = np.flatnonzero(first != second)
        totals[unequal], shared_counts[unequal] = self._compare_pairs(first.take(unequal), second.take(unequal))
        return totals.take(inverse), shared_counts.take(inverse)

    def _compare_pairs(self, first: Array, second: Array) -> tuple[Array, Array]:
        totals, shared_counts = np.zeros(len(first)), np.zeros(len(first))
        for block in split_into_blocks(self.pair_counts.take(first) + self.lists.lengths.take(second), _BLOCK_PAIRS):
            (keys, positions), (other_keys, other_positions) = map(self._list_entries, (first[block], second[block]))
            indices = other_keys.searchsorted(keys).clip(max=len(other_keys) - 1)
            is_shared = other_keys.take(indices) == keys
            shared = RaggedIndex.from_row_indices(keys[is_shared] // self.category_count, block.stop - block.start)
            positions, other_positions = positions[is_shared], other_positions.take(indices[is_shared])
            left, right = shared.list_later_pairs(np.arange(len(positions)))
            signs, other_signs = (np.sign(side.take(left) - side.take(right)) for side in (positions, other_positions))
            totals[block] = sum_by_index(shared.row_indices.take(left), abs(signs - other_signs) / 2, shared.row_count)
            shared_counts[block] = _count_pairs(shared.lengths)
        return totals, shared_counts

    def count_answers(self, counts: ValueCounts, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Return the cells of ``rows``: each (row, sub-question) with two or more values.

        Cells of one *kind* have the same sub-question and counts. The results are each row's cell count, each cell's
        kind, each kind's sub-question, and its before, tied and after counts, of shape (3, kind_count).
        """
        from scipy.sparse import csr_array

        lists, entries = counts.lists.take_rows(rows)
        codes, columns = factorize_keys(counts.codes.take(entries), self.lists.row_count)
        base = int(counts.sizes.take(rows).max()) + 1
        order, questions, answers = self._encode_answers(codes, base)
        label_counts = counts.count.take(entries).astype(np.int64)
        cells = (
            csr_array((label_counts, order.argsort().take(columns), lists.offsets), (len(rows), len(codes))) @ answers
        )
        digits, digit_indices = factorize_keys(cells.data, base**3)
        keys = combine_keys(digit_indices, cells.indices, len(questions))
        keys, kinds = factorize_keys(keys, len(digits) * len(questions))
        digit_indices, question_indices = np.divmod(keys, max(len(questions), 1))
        table = digits.take(digit_indices) // base ** np.arange(3)[:, None] % base
        offsets, is_pairable = cells.indptr, table.sum(axis=0) > 1
        if not is_pairable.all():
            kept = np.flatnonzero(is_pairable.take(kinds))
            offsets, kinds = kept.searchsorted(offsets), (is_pairable.cumsum() - 1).take(kinds.take(kept))
        questions = questions.take(question_indices[is_pairable])
        return np.diff(offsets), kinds.astype(np.int32), questions, table[:, is_pairable]

    def _encode_answers(self, codes: Array, base: int) -> tuple[Array, Array, SparseMatrix]:
        """Return a sparse matrix of values by sub-questions, after its rows' indices in ``codes`` and its columns.

        An entry is 1, ``base`` or its square for before, tied or after, so the digits of a sum count those answers.
        """
        from scipy.sparse import csr_array

        orders, question_parts, answer_parts = [], [], []
        for length, selected in group_rows(self.lists.lengths.take(codes)):
            entries = self.lists.offsets.take(codes[selected])[:, None] + np.arange(length)
            members, positions = self.members.take(entries), self.positions.take(entries).astype(np.int16)
            left, right = np.triu_indices(length, 1)
            orders.append(np.arange(len(codes))[selected])
            question_parts.append((members * self.category_count).take(left, axis=1) + members.take(right, axis=1))
            answer_parts.append(np.sign(positions.take(left, axis=1) - positions.take(right, axis=1)) + 1)
        order, powers = np.concatenate(orders), base ** np.arange(3)
        questions, columns = factorize_keys(np.concatenate(question_parts, axis=None), self.category_count**2)
        offsets = RaggedIndex.from_lengths(self.pair_counts.take(codes.take(order))).offsets
        data = powers.take(np.concatenate(answer_parts, axis=None))
        return order, questions, csr_array((data, columns, offsets), (len(codes), len(questions)))

    def _list_entries(self, codes: Array) -> tuple[Array, Array]:
        """Return the ascending (index into ``codes``, member) keys, and the position of each."""
        lists, entries = self.lists.take_rows(codes)
        keys = combine_keys(lists.row_indices, self.members.take(entries), self.category_count)
        return keys, self.positions.take(entries)


class RankingCoefficients:
    """Ratios of sums over the sub-questions, per subset. An item, or its cluster, is one observation."""

    def __init__(self, table: RankingTable, counts: ValueCounts) -> None:
        self._question_bound = table.category_count**2
        rows = np.flatnonzero((counts.sample.weight > 0) & (counts.sizes > 1))
        costs = counts.lists.sum_rows(table.pair_counts.take(counts.codes)).take(rows).astype(np.int64)
        if costs.sum() > (limit := limits.RANKING_PAIRS):
            raise InvalidInputError(t"These rankings order more than {limit:,} pairs of categories. Filter them.")
        lengths, kind_count = np.zeros(counts.lists.row_count, np.int64), 0
        blocks = [(np.empty(0, np.int32), rows[:0], np.empty((3, 0)))]
        for block in split_into_blocks(costs, _BLOCK_PAIRS):
            lengths[rows[block]], kinds, questions, answers = table.count_answers(counts, rows[block])
            blocks.append((kinds + kind_count, questions, answers))
            kind_count += len(questions)
        kinds, self._questions, self._answers = (np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True))
        offsets = RaggedIndex.from_lengths(lengths).offsets
        self._counts, self._cells = (
            counts,
            build_matrix(np.ones(len(kinds)), kinds, offsets, kind_count),
        )  # rows by kinds

    @cached_property
    def _sizes(self) -> Array:
        sizes: Array = self._cells @ self._answers.sum(axis=0)
        return sizes

    @cached_property
    def _observed(self) -> Array:
        answers = self._answers
        observed: Array = self._cells @ (_sum_distances(answers, answers) / (answers.sum(axis=0) - 1))
        return observed

    def compute_percent_agreement(self) -> CoefficientResult:
        fit = self._estimate_ratio(self._sizes, self._sizes, span=1)
        fit.is_chance_corrected = False
        return fit

    @ignore_float_errors
    def compute_alpha(self) -> CoefficientResult:
        sample, kind_count = self._counts.sample, len(self._questions)
        keys, cells = np.arange(kind_count), self._cells
        if sample.subset_count > 1:  # each subset gets its own kinds
            keys = combine_keys(sample.subset_index.repeat(np.diff(cells.indptr)), cells.indices, kind_count)
            keys, kinds = factorize_keys(keys, sample.subset_count * kind_count)
            cells = build_matrix(cells.data, kinds, cells.indptr, len(keys))
        subsets, sources = np.divmod(keys, max(kind_count, 1))
        answers, weight = self._answers.take(sources, axis=1), cells.T @ sample.weight
        keys = combine_keys(subsets, self._questions.take(sources), self._question_bound)
        slot_keys, slots = factorize_keys(keys, sample.subset_count * self._question_bound)
        totals = np.array([sum_by_index(slots, weight * answer_counts, len(slot_keys)) for answer_counts in answers])
        sizes = totals.sum(axis=0)
        marginals = totals / (sizes - 1)  # chance pairs are drawn without replacement
        expected = cells @ _sum_distances(answers, marginals.take(slots, axis=1))
        chance = _sum_distances(totals, marginals) / sizes
        gradient = 2 * expected - cells @ (answers.sum(axis=0) * chance.take(slots))
        return self._estimate_ratio(expected, gradient, span=2)

    @ignore_float_errors
    def _estimate_ratio(self, expected: Array, gradient: Array, span: int) -> CoefficientResult:
        """Return 1 - Σ observed / Σ ``expected``. ``gradient`` is each row's linearized effect on the denominator."""
        item_count, sizes = self._counts.sample.item_count, self._sizes
        sample = self._counts.sample.mask_rows(sizes > 0)
        total, observed, chance = map(sample.sum_subsets, (sizes, self._observed, expected))
        ratio = np.where(chance > 0, observed / chance, np.nan)
        fit = CoefficientResult(1 - ratio, item_count, span=span, observed=observed / total, expected=chance / total)
        fit.is_applicable, fit.requirement = total > 0, _NEEDS_SHARED_PAIR
        fit.informative_count = sample.sum_subsets(sizes > 0)
        if self._counts.sample.needs_errors:
            influence = self._observed - sample.broadcast_subsets(ratio) * gradient
            add_error(fit, sample, influence, chance, sample.compute_mean(self._counts.sizes))
            # An unobserved disagreement on a long ranking has a larger effect.
            fit.smoothing_term = fit.smoothing_term * sample.size * sample.sum_subsets(sizes * sizes) / total**2
        return fit


def _count_pairs(lengths: Array) -> Array:
    pair_counts: Array = lengths * (lengths - 1) // 2
    return pair_counts


def _sum_distances(first: Array, second: Array) -> Array:
    """Sum the distances between two sets of before, tied and after counts, each of shape (3, n)."""
    (before, tied, after), (other_before, other_tied, other_after) = first, second
    opposite = before * other_after + after * other_before
    adjacent = tied * (other_before + other_after) + other_tied * (before + after)
    sums: Array = opposite + adjacent / 2
    return sums
