"""Rebuilds tool histories and links without reverted imports, by replaying the other writes as patches."""

from collections.abc import Collection
from typing import Any

import orjson
from sqlalchemy import Table

from agreegate.core.json_values import dump_json
from agreegate.ingest.connectors.history import History
from agreegate.storage import tool_rows
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.tables import tool_histories, tool_links
from agreegate.storage.tool_rows import Replacement

type _Document = dict[str, Any]

_EMPTY_HISTORY = History().to_json()


def restore_histories(writer: ProjectWriter, position: int, ignored: Collection[int]) -> dict[str, list[str]]:
    """Rebuild the rows written at ``position`` from the writes outside the positions ``ignored``.

    Returns, by tool, the items whose rebuilt history includes a write after ``position``.
    """
    merged_items: dict[str, list[str]] = {}
    for tool, chains in tool_rows.iterate_chains(writer, tool_histories, position):
        versions = {item: _replay_history(chain, ignored) for item, chain in chains.items()}
        _write_versions(writer, tool_histories, tool, chains, versions)
        for item, chain in chains.items():
            if any(write.position > position and write.position not in ignored for write in chain):
                merged_items.setdefault(tool, []).append(item)
    for tool, chains in tool_rows.iterate_chains(writer, tool_links, position):
        versions = {key: _replay_link(chain, ignored) for key, chain in chains.items()}
        removed_links = {key: chains[key][-1].after for key, version in versions.items() if version is None}
        versions |= _select_referenced_links(writer, tool, removed_links)
        _write_versions(writer, tool_links, tool, chains, versions)
    return merged_items


def _replay_link(chain: list[Replacement], ignored: Collection[int]) -> str | None:
    return next((write.after for write in reversed(chain) if write.position not in ignored), chain[0].before)


def _select_referenced_links(writer: ProjectWriter, tool: str, links: dict[str, str | None]) -> dict[str, str | None]:
    """Return those of ``links`` that a remaining record needs. A later event does not rewrite an unchanged link."""
    items = {orjson.loads(link)["item"] for link in links.values() if link} - {None}
    keys: set[str] = set()
    for state in tool_rows.read_versions(writer, tool_histories, tool, list(items)).values():
        history = History.from_json(state)
        keys.update(f"task:{task}" for task in history.exports)
        for record in history.records.values():
            keys.update((f"task:{record.task}", f"annotation:{record.id}"))
    return {key: link for key, link in links.items() if key in keys}


def _replay_history(chain: list[Replacement], ignored: Collection[int]) -> str | None:
    state = chain[0].before
    for position, _, before, after in chain:
        if position in ignored:
            continue
        if state == before or after is None:
            state = after
        else:
            documents = (_parse_history(version) for version in (state, before, after))
            state = dump_json(_patch_history(*documents)).decode()
    return state


def _parse_history(version: str | None) -> _Document:
    """Parse through ``History``, which adds the fields that an earlier release did not store."""
    document: _Document = orjson.loads(History.from_json(version or _EMPTY_HISTORY).to_json())
    return document


def _patch_history(state: _Document, before: _Document, after: _Document) -> _Document:
    """Apply to ``state`` the difference from ``before`` to ``after``."""
    patched = _patch_mapping(state, before, after)
    for name in ("exports", "gold", "decisions"):
        if before[name] != after[name]:
            patched[name] = _patch_mapping(*(document[name] or {} for document in (state, before, after)))
    ratings = ({tuple(row[:3]): row for row in document["ratings"]} for document in (state, before, after))
    patched["ratings"] = list(_patch_mapping(*ratings).values())
    patched["held"] = [key for key in after["held"] if key in state["held"] or key not in before["held"]]
    patched["records"] = _patch_mapping(state["records"], before["records"], after["records"])
    for uid, record in after["records"].items():
        if uid in before["records"] and record != before["records"][uid]:
            patched["records"][uid] = _patch_record(state["records"].get(uid), before["records"][uid], record)
    patched["records"] = {uid: record for uid, record in patched["records"].items() if record["revisions"]}
    return patched


def _patch_record(state: _Document | None, before: _Document, after: _Document) -> _Document:
    records = (state or before | {"revisions": []}, before, after)
    revisions = _patch_mapping(*(_index_revisions(record["revisions"]) for record in records))
    return _patch_mapping(*records) | {"revisions": sorted(revisions.values(), key=lambda revision: revision["at"])}


def _index_revisions(revisions: list[_Document]) -> dict[bytes, _Document]:
    return {dump_json(revision, orjson.OPT_SORT_KEYS): revision for revision in revisions}


def _patch_mapping[Key](state: dict[Key, Any], before: dict[Key, Any], after: dict[Key, Any]) -> dict[Key, Any]:
    kept = {key: value for key, value in state.items() if key in after or key not in before}
    return kept | {key: value for key, value in after.items() if key not in before or before[key] != value}


def _write_versions(
    writer: ProjectWriter,
    table: Table,
    tool: str,
    chains: dict[str, list[Replacement]],
    versions: dict[str, str | None],
) -> None:
    changes = {key: (chains[key][-1].after, new) for key, new in versions.items() if new != chains[key][-1].after}
    tool_rows.replace_rows(writer, table, tool, changes)
