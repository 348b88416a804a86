import random

import numpy as np
import pytest
from agreegate.core import packed_strings
from agreegate.core.arrays import ValueEncoder
from agreegate.core.packed_strings import StringEncoder


@pytest.mark.parametrize("alphabet", ["abc-01", "aé中😀\ud800", "ab\0"])
@pytest.mark.parametrize("hash_count", [None, 7])
def test_a_string_encoder_equals_a_list_and_a_dictionary(monkeypatch, alphabet, hash_count):
    monkeypatch.setattr(packed_strings, "_CHUNK_STRINGS", 100)
    if hash_count:
        monkeypatch.setattr(packed_strings, "hash", lambda value: hash(value) % hash_count, raising=False)
    rng, encoder, expected = random.Random(1), StringEncoder(), ValueEncoder()
    for size in (1, 0, 3, 250, 1, 1, 70, 5, 300):
        values = list(dict.fromkeys("".join(rng.choices(alphabet, k=rng.randrange(9))) for _ in range(size)))
        (codes, new_values), (expected_codes, expected_new) = (
            part.preview_codes(values) for part in (encoder, expected)
        )
        assert (codes.tolist(), new_values) == (expected_codes.tolist(), expected_new)
        original, old_values, encoder = encoder, list(expected.values), encoder.copy()
        encoder.add_values(new_values)
        expected.add_values(new_values)
        assert (list(encoder.values), list(original.values)) == (expected.values, old_values)
        assert original.get_codes(new_values) == [-1] * len(new_values)
    assert encoder.get_codes(expected.values) == list(range(len(expected)))
    for index in (0, np.int32(5), -1, slice(3, 200), slice(None, None, -3), slice(5, 5)):
        assert encoder.values[index] == expected.values[index]
    with pytest.raises(IndexError):
        encoder[len(expected)]
