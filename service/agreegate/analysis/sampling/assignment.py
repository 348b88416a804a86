"""Annotator assignment. The item counts of any two pairs, and of any two annotators, differ by at most one."""

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, group_rows


def generate_pairs(annotator_count: int, pair_count: int) -> tuple[Array, Array]:
    """Return the first ``pair_count`` pairs of a repeating round-robin schedule, as two arrays of annotator indices.

    >>> np.column_stack(generate_pairs(4, 6)).tolist()
    [[3, 0], [1, 2], [3, 1], [2, 0], [3, 2], [0, 1]]
    """
    pair_index, last_index = np.arange(pair_count), annotator_count - 1
    if annotator_count % 2 == 0:
        round_index, slot = np.divmod(pair_index, annotator_count // 2)
        return np.where(slot == 0, last_index, (round_index + slot) % last_index), (round_index - slot) % last_index
    # For an odd count, a Hamiltonian cycle is traversed twice and split into pairs (Walecki's construction).
    round_index, step = np.divmod(pair_index, annotator_count)

    def get_visited_index(stop: Array) -> Array:
        zigzag = np.where(stop % 2 == 0, stop // 2, -(stop // 2))
        annotator_indices: Array = np.where(stop == 0, last_index, (round_index + zigzag) % last_index)
        return annotator_indices

    return get_visited_index(2 * step % annotator_count), get_visited_index((2 * step + 1) % annotator_count)


def assign_annotators(pool: Array, author_codes: Array) -> tuple[Array, Array]:
    """Return two arrays of codes from ``pool``, each of shape (item_count,) like ``author_codes``.

    An item whose author code is not MISSING_CODE already has a label, and keeps that annotator as the first.
    """
    first, second = author_codes.copy(), np.full(len(author_codes), MISSING_CODE)
    if len(pool):
        is_new = author_codes == MISSING_CODE
        first[is_new], second[is_new] = (pool.take(indices) for indices in generate_pairs(len(pool), int(is_new.sum())))
        started_rows, assigned_count = (~is_new).nonzero()[0], 0
        for author, rows in group_rows(author_codes[started_rows]):
            others, items = pool[pool != author], started_rows[rows]
            second[items] = others.take((assigned_count + np.arange(len(items))) % len(others))
            assigned_count += len(items)
    return first, second
