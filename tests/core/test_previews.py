import numpy as np
import pytest
from agreegate.core.previews import StalePreviewError, compute_digest, verify_digest


def test_digests_distinguish_values_types_order_and_boundaries():
    variants = [("ab", "c"), ("a", "bc"), ("c", "ab"), (1,), ("1",), (None,), (b"a",), (b"b",), ([1, 2],), (1, 2)]

    assert len({compute_digest(*parts) for parts in variants}) == len(variants)


def test_a_non_contiguous_array_has_the_digest_of_its_values():
    assert compute_digest(np.arange(6)[::2]) == compute_digest(np.array([0, 2, 4])) == compute_digest([0, 2, 4])


@pytest.mark.parametrize("confirmed_digest", ["", compute_digest(12)])
def test_only_a_missing_or_equal_digest_is_accepted(confirmed_digest):
    verify_digest(None, compute_digest(52))
    verify_digest(compute_digest(52), compute_digest(52))
    with pytest.raises(StalePreviewError):
        verify_digest(confirmed_digest, compute_digest(52))
