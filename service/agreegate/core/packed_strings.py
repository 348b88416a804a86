"""Dictionary encoding of many strings, such as item ids, in a fifth of the memory of a list and a dictionary."""

import sys
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import Any, Self, overload

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, ValueEncoder

_CHUNK_STRINGS = 4096
_MIN_VECTORIZED_STRINGS = 64
_SLOTS_PER_STRING, _MAX_LOAD_FACTOR = 2.5, 0.7


class PackedStrings(Sequence[str]):
    """An append-only sequence in one UTF-8 buffer. A thread may read its strings while another appends.

    >>> strings = PackedStrings()
    >>> strings.extend(["a", "é"])
    >>> strings[1], list(strings)
    ('é', ['a', 'é'])
    """

    def __init__(self) -> None:
        self._data = bytearray()  # each string is followed by a NUL, which it may also contain
        self._offsets = array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return self._decode_range(range(len(self))[index])
        if index < 0:
            index = range(len(self))[index]
        offsets = self._offsets
        return self._data[offsets[index] : offsets[index + 1] - 1].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        indices = range(len(self))
        chunks = (indices[start : start + _CHUNK_STRINGS] for start in indices[::_CHUNK_STRINGS])
        return chain.from_iterable(map(self._decode_range, chunks))

    def extend(self, strings: Sequence[str]) -> None:
        if len(strings) > _CHUNK_STRINGS:  # growing by chunks would leave each smaller buffer resident in the heap
            self._data.resize(self._offsets[-1] + sum(map(len, strings)) + len(strings))  # exact for ASCII, else less
        remaining = iter(strings)
        while chunk := list(islice(remaining, _CHUNK_STRINGS)):  # ``batched`` allocates a whole chunk for one string
            start, encoded = self._offsets[-1], "\0".join((*chunk, "")).encode("utf-8", "surrogatepass")
            self._data[start : start + len(encoded)] = encoded
            if len(chunk) >= _MIN_VECTORIZED_STRINGS and len(nuls := _find_nuls(encoded)) == len(chunk):
                ends = nuls + (start + 1)
                self._offsets.frombytes(ends.astype(np.int64, copy=False).tobytes())
            else:
                lengths = [len(string.encode("utf-8", "surrogatepass")) + 1 for string in chunk]
                self._offsets.extend([start + end for end in accumulate(lengths)])

    def copy(self) -> Self:
        duplicate = type(self)()
        duplicate._data, duplicate._offsets = self._data.copy(), self._offsets[:]
        return duplicate

    @property
    def nbytes(self) -> int:
        return sys.getsizeof(self._data) + sys.getsizeof(self._offsets)

    def _decode_range(self, indices: range) -> list[str]:
        if indices and indices.step == 1:
            encoded = self._data[self._offsets[indices.start] : self._offsets[indices.stop] - 1]
            if len(strings := encoded.decode("utf-8", "surrogatepass").split("\0")) == len(indices):
                return strings
        return [self[index] for index in indices]


class StringEncoder(ValueEncoder[str]):
    """A ValueEncoder whose ``values`` are PackedStrings, indexed by a hash table of codes with linear probing."""

    def __init__(self) -> None:
        self._strings = PackedStrings()
        self.values: Any = self._strings
        self._slots: array[int] | None = None  # built on first use: computing estimates never looks up an item id

    def get_code(self, value: str) -> int:
        slots = self._slots or self._build_index()
        slot = hash(value) % len(slots)
        while (code := slots[slot]) != MISSING_CODE and self._strings[code] != value:
            slot -= 1  # a negative index wraps around
        return code

    def get_codes(self, values: Sequence[str]) -> list[int]:
        return list(map(self.get_code, values))

    def add_values(self, new_values: Sequence[str]) -> None:
        first_code = len(self)
        self._strings.extend(new_values)
        if self._slots is not None:
            if len(self) > _MAX_LOAD_FACTOR * len(self._slots):
                self._slots = None
            else:
                _insert_codes(self._slots, new_values, first_code)

    def copy(self) -> Self:
        duplicate, slots = type(self)(), self._slots
        duplicate.values = duplicate._strings = self._strings.copy()
        duplicate._slots = slots and slots[:]
        return duplicate

    @property
    def nbytes(self) -> int:
        return self._strings.nbytes + sys.getsizeof(self._slots)

    def _build_index(self) -> array[int]:
        slots = array("i", [MISSING_CODE]) * (int(_SLOTS_PER_STRING * len(self)) + 16)
        for start in range(0, len(self), _CHUNK_STRINGS):
            _insert_codes(slots, self._strings[start : start + _CHUNK_STRINGS], start)
        self._slots = slots
        return slots


def _find_nuls(data: bytes) -> Array:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == 0)


def _insert_codes(slots: array[int], strings: Sequence[str], first_code: int) -> None:
    """Store the code of each of ``strings`` in the first free slot at or before its hash."""
    if len(strings) < _MIN_VECTORIZED_STRINGS:
        for code, string in enumerate(strings, first_code):
            slot = hash(string) % len(slots)
            while slots[slot] != MISSING_CODE:
                slot -= 1
            slots[slot] = code
        return
    table, codes = np.frombuffer(slots, np.int32), np.arange(first_code, first_code + len(strings))
    indices = np.fromiter(map(hash, strings), np.int64, len(strings)) % len(slots)
    while len(codes):
        is_free = table[indices] == MISSING_CODE
        table[indices[is_free]] = codes[is_free]
        is_pending = table[indices] != codes
        codes, indices = codes[is_pending], indices[is_pending] - 1
