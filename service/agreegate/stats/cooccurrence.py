"""The pairs of annotators that have a common item. A crowd has millions of such pairs."""

import numpy as np

from agreegate.core.arrays import Array, sort_keys
from agreegate.stats.ragged import RaggedIndex, combine_keys

_BLOCK_WORDS, _BLOCK_PAIRS = 8, 131_072
_MAX_CELLS_PER_PAIR = 8  # up to which a dense table of members by members is faster than a sparse one


def find_overlapping_pairs(lists: RaggedIndex, members: Array, member_count: int, window: slice) -> tuple[Array, int]:
    """Return ``window`` of the sorted keys ``first * member_count + second`` of pairs that share a row, and the total.

    >>> pairs, total = find_overlapping_pairs(RaggedIndex(np.array([0, 2, 4])), np.array([2, 0, 1, 2]), 3, slice(0, 9))
    >>> [divmod(pair, 3) for pair in pairs.tolist()], total
    ([(0, 2), (1, 2)], 2)
    """
    if lists.pair_count > len(members) * max(member_count // 64, 16):
        pairs = np.flatnonzero(np.triu(_build_adjacency(lists, members, member_count), 1))
        return pairs[window], len(pairs)
    if 0 < member_count**2 <= _MAX_CELLS_PER_PAIR * lists.pair_count:
        is_pair = _mark_pairs(lists, members, member_count)
        return np.flatnonzero(is_pair)[window], int(np.count_nonzero(is_pair))
    from scipy.sparse import csr_array, triu  # slow to import, and the overall report does not need it

    arrays = (np.ones(len(members), bool), members.astype(np.int32), lists.offsets.astype(np.int32))
    incidence = csr_array(arrays, (lists.row_count, member_count))
    adjacency = incidence.T.tocsr() @ incidence
    total = (adjacency.nnz - int(np.count_nonzero(np.diff(adjacency.indptr)))) // 2
    # At least half of the off-diagonal entries of the first rows lie above the diagonal.
    last_row = int(adjacency.indptr.searchsorted(2 * window.indices(total)[1] + member_count))
    upper = triu(adjacency[: last_row + 1], 1, "coo")
    return np.sort(combine_keys(upper.row, upper.col, member_count))[window], total


def _mark_pairs(lists: RaggedIndex, members: Array, member_count: int) -> Array:
    """Return whether each key is that of a pair that shares a row."""
    is_pair, step = np.zeros(member_count**2, bool), max(_BLOCK_PAIRS // int(lists.lengths.max()), 1)
    for start in range(0, len(members), step):
        first, second = map(members.take, lists.list_later_pairs(np.arange(start, min(start + step, len(members)))))
        is_pair[combine_keys(np.minimum(first, second), np.maximum(first, second), member_count)] = True
    return is_pair


def _build_adjacency(lists: RaggedIndex, members: Array, member_count: int) -> Array:
    """Unite each member's rows as bit sets, which is faster than a sparse product when rows are long.

    Only the entries above the diagonal are complete.
    """
    order, sorted_members = sort_keys(members.astype(np.int64, copy=False))
    rows, offsets = lists.row_indices.take(order), sorted_members.searchsorted(np.arange(member_count + 1))
    word_count = -(-member_count // 64)
    words, adjacency = np.zeros((lists.row_count, word_count), "<u8"), np.zeros((member_count, word_count), "<u8")
    bits = np.uint64(1) << (members & 63).astype(np.uint64)
    np.add.at(words.ravel(), lists.row_indices * word_count + (members >> 6), bits)  # a row has a member once
    for first_word in range(0, word_count, _BLOCK_WORDS):
        later_words = np.ascontiguousarray(words[:, first_word:])
        for member in range(64 * first_word, min(64 * (first_word + _BLOCK_WORDS), member_count)):
            member_rows = rows[offsets[member] : offsets[member + 1]]
            np.bitwise_or.reduce(later_words.take(member_rows, axis=0), out=adjacency[member, first_word:])
    return np.unpackbits(adjacency.view(np.uint8), axis=1, count=member_count, bitorder="little").view(bool)
