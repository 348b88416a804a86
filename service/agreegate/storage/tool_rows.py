"""Writes tool histories and links, with a log of the versions that each write replaces."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, pairwise
from typing import Any, NamedTuple

from sqlalchemy import Table, or_, select

from agreegate.storage import bulk
from agreegate.storage.column_reader import Query
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.staging import stage_write
from agreegate.storage.tables import replaced_tool_rows, tool_histories
from agreegate.storage.tool_rewrites import RewrittenRows
from agreegate.storage.tool_versions import decode_delta, encode_delta, get_value_columns, parse_row, serialize_row

_MAX_QUERY_KEYS = 1000
_INSERTIONS_PER_WRITE = 2000
_HISTORIES_PER_REWRITE = 250
_ROW = replaced_tool_rows.c


class Replacement(NamedTuple):
    """One write to a row. A version is the row's content as JSON, or None if the row is absent."""

    position: int
    seq: int
    before: str | None
    after: str | None


def insert_rows(writer: ProjectWriter, table: Table, tool: str, keys: list[str], **columns: list[Any]) -> None:
    """Insert and log rows that are absent. Each of ``columns`` has one value per key."""
    if not keys:
        return
    db, scope = writer.db, {"project_id": writer.id, "tool": tool}
    log_key = {"table_name": table.name, "position": writer.take_position(), "seq": writer.allocate_seq()}

    def insert_chunk(chunk_keys: list[str], chunk_columns: dict[str, list[Any]]) -> None:
        bulk.insert_columns(db, table, key=chunk_keys, **chunk_columns, **scope)
        bulk.insert_columns(db, replaced_tool_rows, key=chunk_keys, **scope, **log_key)

    for start in range(0, len(keys), _INSERTIONS_PER_WRITE):
        rows = slice(start, start + _INSERTIONS_PER_WRITE)
        write = partial(insert_chunk, keys[rows], {name: cells[rows] for name, cells in columns.items()})
        stage_write(db, write, len(keys[rows]))


def replace_rows(
    writer: ProjectWriter, table: Table, tool: str, versions: Mapping[str, tuple[str | None, str | None]]
) -> None:
    """Write and log rows. ``versions`` has, by key, the stored version and the new one, each None if absent."""
    if not versions:
        return
    db, scope = writer.db, {"project_id": writer.id, "tool": tool}
    log_key = scope | {"table_name": table.name, "position": writer.take_position(), "seq": writer.allocate_seq()}

    def replace_chunk(log_rows: list[dict[str, Any]], rows: list[dict[str, Any]], removed_keys: list[str]) -> None:
        db.execute(replaced_tool_rows.insert(), log_rows)
        bulk.upsert_rows(db, table, rows)
        if removed_keys:
            db.execute(table.delete().filter_by(**scope).where(table.c.key.in_(removed_keys)))

    for chunk in batched(versions.items(), _MAX_QUERY_KEYS, strict=False):
        log_rows = [log_key | {"key": key, "delta": encode_delta(*pair)} for key, pair in chunk]
        rows = [scope | {"key": key} | parse_row(table, after) for key, (_, after) in chunk if after is not None]
        removed_keys = [key for key, (_, after) in chunk if after is None]
        stage_write(db, partial(replace_chunk, log_rows, rows, removed_keys), len(chunk))


def transform_histories(
    writer: ProjectWriter, substrings: Sequence[str], transform: Callable[[str], str]
) -> Iterator[tuple[str, RewrittenRows]]:
    """Yield chunks of (tool, changed rows) that apply ``transform`` to each version with any of ``substrings``."""

    def transform_version(version: str | None) -> str | None:
        return transform(version) if version and any(map(version.__contains__, substrings)) else version

    has_substring = or_(*(tool_histories.c.state.contains(text, autoescape=True) for text in substrings))
    current = select(*tool_histories.c["tool", "key"]).filter_by(project_id=writer.id).where(has_substring)
    replaced = select(_ROW.tool, _ROW.key).filter_by(project_id=writer.id, table_name=tool_histories.name)
    for tool, keys in _batch_keys(writer, _HISTORIES_PER_REWRITE, current, replaced.where(_ROW.delta.is_not(None))):
        rows, states = RewrittenRows([], []), read_versions(writer, tool_histories, tool, keys)
        for key, chain in _read_chains(writer, tool_histories, tool, keys, states).items():
            versions = [*(write.before for write in chain), states.get(key)]
            new_versions = list(map(transform_version, versions))
            if (state := new_versions[-1]) and state != versions[-1]:
                rows.states.append((key, state))
            for write, pair in zip(chain, pairwise(new_versions), strict=True):
                if pair != (write.before, write.after) and (delta := encode_delta(*pair)):
                    rows.deltas.append((key, write.position, write.seq, delta))
        yield tool, rows


def iterate_chains(
    writer: ProjectWriter, table: Table, position: int | None = None
) -> Iterator[tuple[str, dict[str, list[Replacement]]]]:
    """Yield chunks of (tool, each key's writes, oldest first), for the rows written at ``position``, or for all."""
    query = select(_ROW.tool, _ROW.key).filter_by(project_id=writer.id, table_name=table.name).distinct()
    query = query if position is None else query.filter_by(position=position)
    for tool, keys in _batch_keys(writer, _MAX_QUERY_KEYS, query):
        yield tool, _read_chains(writer, table, tool, keys, read_versions(writer, table, tool, keys))


def read_versions(writer: ProjectWriter, table: Table, tool: str, keys: Sequence[str]) -> dict[str, str]:
    """Return the current version of each of ``keys`` that is stored."""
    query = select(table.c.key, *(table.c[name] for name in get_value_columns(table)))
    rows = writer.db.execute(query.filter_by(project_id=writer.id, tool=tool).where(table.c.key.in_(keys)))
    return {key: serialize_row(table, values) for key, *values in rows}


def _batch_keys(writer: ProjectWriter, batch_size: int, *queries: Query) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield the distinct (tool, key) rows of ``queries`` as batches of one tool's keys."""
    keys_by_tool: dict[str, dict[str, None]] = defaultdict(dict)
    for query in queries:
        for tool, key in writer.db.execute(query).all():
            keys_by_tool[tool][key] = None
    for tool, keys in keys_by_tool.items():
        yield from ((tool, batch) for batch in batched(keys, batch_size, strict=False))


def _read_chains(
    writer: ProjectWriter, table: Table, tool: str, keys: Sequence[str], current_versions: dict[str, str]
) -> dict[str, list[Replacement]]:
    query = select(*_ROW["key", "position", "seq", "delta"]).where(_ROW.key.in_(keys))
    query = query.filter_by(project_id=writer.id, table_name=table.name, tool=tool)
    chains: dict[str, list[Replacement]] = {key: [] for key in keys}
    for key, position, seq, delta in reversed(writer.db.execute(query.order_by(*replaced_tool_rows.primary_key)).all()):
        after = chains[key][-1].before if chains[key] else current_versions.get(key)
        chains[key].append(Replacement(position, seq, decode_delta(delta, after), after))
    return {key: chain[::-1] for key, chain in chains.items()}
