import numpy as np
import pytest
from agreegate.core.arrays import sort_keys


@pytest.mark.parametrize("key_count", [0, 1, 999, 1023, 1024, 5000])
@pytest.mark.parametrize(
    ("minimum", "maximum", "dtype"),
    [(0, 0, np.int64), (0, 50, np.int64), (2**62, 2**62 + 3000, np.int64), (0, 2**64 - 1, np.uint64)],
)
def test_sort_keys_equals_a_stable_argsort(key_count, minimum, maximum, dtype):
    keys = np.random.default_rng(0).integers(minimum, maximum, key_count, dtype, endpoint=True)
    expected_order, expected_keys = np.argsort(keys, kind="stable"), np.sort(keys)

    order, sorted_keys = sort_keys(keys)

    assert order.tolist() == expected_order.tolist()
    assert sorted_keys.tolist() == expected_keys.tolist() and sorted_keys.dtype == dtype
