"""Labels that a tool delivered but that cannot be counted. They block the gate until someone settles them."""

from functools import partial
from itertools import batched
from typing import Any

import orjson
from sqlalchemy import bindparam, func, select

from agreegate.core import timestamps
from agreegate.core.json_values import dump_json
from agreegate.core.pagination import Json, Listing, Page
from agreegate.ingest.connectors.derivation import Hold, Versions, get_versions
from agreegate.ingest.connectors.diff import HistoryDiff
from agreegate.ingest.connectors.label_mappings import encode_value, find_invalid_values
from agreegate.services.connectors.results import HeldLabel, HoldDescription
from agreegate.storage import bulk
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.staging import stage_write
from agreegate.storage.tables import held

_ROWS_PER_WRITE = 500
_IN_PROJECT = held.c.project_id == bindparam("project")
_OPEN = (
    _IN_PROJECT,
    held.c.position <= bindparam("at"),
    held.c.settled_position.is_(None) | (held.c.settled_position > bindparam("at")),
)
_COUNT = select(func.count()).where(*_OPEN)
_ROWS = select(held).where(*_OPEN).order_by(held.c.id)
_SETTLE = held.update().where(
    _IN_PROJECT,
    *(held.c[name] == bindparam(f"old_{name}") for name in ("item", "tool", "key")),
    held.c.settled_position.is_(None),
)


def count_held(project: ProjectSnapshot) -> int:
    return project.db.execute(_COUNT, _build_parameters(project)).scalar_one()


def count_settlements(project: ProjectSnapshot) -> dict[str, int]:
    """Count how held labels have been settled: map, accept, discard, or superseded in the tool."""
    query = select(held.c.settlement, func.count()).where(_IN_PROJECT, held.c.settled_position <= bindparam("at"))
    return dict(project.db.execute(query.group_by(held.c.settlement), _build_parameters(project)).all())


def list_held(project: ProjectSnapshot, page: Page, matching: Json | None = None) -> Listing[HeldLabel]:
    """List held labels, oldest first. ``matching`` filters by reason, question or label."""
    if matching:
        matches = list_open_rows(project, matching)
        rows, total = matches[page.window], len(matches)
    else:
        rows = list(project.db.execute(_ROWS.offset(page.cursor).limit(page.limit), _build_parameters(project)))
        total = count_held(project)
    labels: list[HeldLabel] = [{"id": row.id, "tool": row.tool, "item": row.item} | row.description for row in rows]
    return page.wrap_results(labels, total)


def list_open_rows(project: ProjectSnapshot, matching: Json, ids: list[int] | None = None) -> list[Any]:
    query = _ROWS if ids is None else _ROWS.where(held.c.id.between(min(ids, default=0), max(ids, default=0)))
    id_set = set(ids or ())
    rows = (row for row in project.db.execute(query, _build_parameters(project)) if ids is None or row.id in id_set)
    versions = get_versions(project.projection)
    return [row for row in rows if all(_is_match(row.description, *entry, versions) for entry in matching.items())]


def list_invalid_values(description: HoldDescription, versions: Versions) -> list[Any]:
    """Return the values in a held label that are invalid for its question."""
    if description["reason"] != "category":
        return []
    return find_invalid_values(versions[description["guideline"]][description["question"] or ""], description["label"])


def _is_match(description: HoldDescription, name: str, expected: Any, versions: Versions) -> bool:
    """A ``label`` also matches a multi-label value that has it as an invalid member."""
    return _is_equal(description.get(name), expected) or (
        name == "label" and encode_value(expected) in map(encode_value, list_invalid_values(description, versions))
    )


def record_held(
    writer: ProjectWriter, tool: str, diff: HistoryDiff, settlement: str = "superseded", actor: str | None = None
) -> None:
    if diff.released:
        settled = {"settled_position": writer.take_position(), "settlement": settlement, "settled_by": actor}
        common = {"project": writer.id, "old_tool": tool}
        parameters = [common | {"old_item": item, "old_key": key} for item, key in diff.released]
        for chunk in batched(parameters, _ROWS_PER_WRITE, strict=False):
            stage_write(writer.db, partial(writer.db.execute, _SETTLE.values(settled), list(chunk)), len(chunk))
    if diff.held or diff.mapped:
        common = {"project_id": writer.id, "position": writer.take_position(), "tool": tool}
        unsettled = dict.fromkeys(("settled_position", "settlement", "settled_by"))
        # Stored as settled, so that releases disclose what remembered mappings changed.
        mapped = unsettled | {"settled_position": writer.position, "settlement": "map"}
        holds = [(*pair, unsettled) for pair in diff.held] + [(*pair, mapped) for pair in diff.mapped]
        rows = [
            common | state | {"item": item, "key": hold.key, "description": _describe_hold(hold)}
            for item, hold, state in holds
        ]
        for chunk in batched(rows, _ROWS_PER_WRITE, strict=False):
            stage_write(writer.db, partial(_insert_held, writer, chunk), len(chunk))


def _insert_held(writer: ProjectWriter, rows: tuple[Json, ...]) -> None:
    max_id = writer.db.scalar(select(func.max(held.c.id)).where(held.c.project_id == writer.id)) or 0
    bulk.upsert_rows(writer.db, held, [row | {"id": id} for id, row in enumerate(rows, max_id + 1)])


def _describe_hold(hold: Hold) -> HoldDescription:
    revision = hold.saved.revision
    answers = {
        name: value[0] if isinstance(value, list) and len(value) == 1 and name not in revision.structured else value
        for name, value in orjson.loads(dump_json(revision.get_values())).items()
    }
    question = hold.question or (next(iter(answers)) if len(answers) == 1 else None)
    return {
        "reason": hold.reason,
        "detail": hold.detail,
        "annotator": hold.saved.record.author,
        "question": question,
        "label": answers.get(question or ""),
        "answers": answers,
        "guideline": revision.version,
        "labeled_at": timestamps.format_iso(revision.at),
    }


def _is_equal(stored: Any, expected: Any) -> bool:
    """A query string gives every value as text."""
    return expected in (stored, str(stored)) or (isinstance(stored, list) and expected == tuple(stored))


def _build_parameters(project: ProjectSnapshot) -> Json:
    return {"project": project.id, "at": project.projection.position}
