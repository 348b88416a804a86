"""The versions of tool histories and links: a row's content as JSON, or None if the row is absent.

A history grows by one revision per event, so full copies would take quadratic space. Each replaced version is
stored as a reverse delta instead: compressed by Zstandard, with the version that replaced it as the prefix.
"""

from collections.abc import Sequence
from compression import zstd
from typing import Any

import orjson
from sqlalchemy import Table

from agreegate.core.json_values import dump_json
from agreegate.storage.tables import tool_histories

_OPTIONS: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}  # a wrong prefix then raises ZstdError


def get_value_columns(table: Table) -> list[str]:
    return [str(column.name) for column in table.c if not column.primary_key]


def serialize_row(table: Table, values: Sequence[object]) -> str:
    """Return the JSON version of a row of ``table``, given the ``values`` of its value columns."""
    if table is tool_histories:
        return str(values[0])
    return dump_json(dict(zip(get_value_columns(table), values, strict=True))).decode()


def parse_row(table: Table, version: str) -> dict[str, Any]:
    """Return the value columns of ``version``, by name."""
    values: dict[str, Any] = {"state": version} if table is tool_histories else orjson.loads(version)
    return values


def encode_delta(before: str | None, after: str | None) -> bytes | None:
    return None if before is None else zstd.compress(before.encode(), options=_OPTIONS, zstd_dict=_build_prefix(after))


def decode_delta(delta: bytes | None, after: str | None) -> str | None:
    return None if delta is None else zstd.decompress(delta, zstd_dict=_build_prefix(after)).decode()


def _build_prefix(version: str | None) -> tuple[zstd.ZstdDict, int] | None:
    return None if version is None else zstd.ZstdDict(version.encode(), is_raw=True).as_prefix
