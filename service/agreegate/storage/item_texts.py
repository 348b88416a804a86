"""Item texts. ``item_texts`` has the current versions, and ``replaced_texts`` what each later write replaced."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, select

from agreegate.storage import bulk
from agreegate.storage.column_reader import match_ids
from agreegate.storage.database import use_read_snapshot
from agreegate.storage.staging import stage_write
from agreegate.storage.tables import item_texts, items, replaced_texts

if TYPE_CHECKING:
    from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter

_MAX_QUERY_KEYS = 5000
_REPLACEMENTS_PER_WRITE = 1000
_CURRENT, _REPLACED = item_texts.c, replaced_texts.c


class TextVersion(NamedTuple):
    position: int
    text: str | None


def read_texts(db: Connection, project_id: int, item_ids: Sequence[int], position: int | None = None) -> dict[int, str]:
    """Return the text of each of ``item_ids`` that has one at ``position``, by default the latest."""
    current = select(_CURRENT.item_id, _CURRENT.text).where(_CURRENT.project_id == project_id)
    texts: dict[int, str | None] = {}
    for chunk in batched(item_ids, _MAX_QUERY_KEYS, strict=False):
        with use_read_snapshot(db):
            texts.update(db.execute(current.where(match_ids(db, _CURRENT.item_id, chunk))).all())
            if position is not None:  # read second, so that it covers a write that commits between the two queries
                rows = _read_replaced_rows(db, project_id, chunk, position)
                texts.update((item, text) for item, _, text in reversed(rows))
    return {item: text for item, text in texts.items() if text is not None}


def read_text_versions(
    db: Connection, project_id: int, created_positions: dict[int, int]
) -> dict[int, list[TextVersion]]:
    """Return each item's versions, oldest first. ``created_positions`` has the position that created each item."""
    positions = dict(created_positions)
    versions: dict[int, list[TextVersion]] = {item: [] for item in positions}
    with use_read_snapshot(db):
        texts = read_texts(db, project_id, list(created_positions))
        for chunk in batched(created_positions, _MAX_QUERY_KEYS, strict=False):
            for item, position, text in _read_replaced_rows(db, project_id, chunk, 0):
                versions[item].append(TextVersion(positions[item], text))
                positions[item] = position
    for item, position in positions.items():
        versions[item].append(TextVersion(position, texts.get(item)))
    return versions


def replace_texts(db: Connection, project_id: int, position: int, seq: int, texts: dict[int, str | None]) -> None:
    """Set the texts of stored items, or remove those that are None, and log the versions that they replace."""
    replaced = read_texts(db, project_id, list(texts))
    key = {"project_id": project_id, "position": position, "seq": seq}

    def replace_chunk(item_ids: tuple[int, ...]) -> None:
        bulk.insert_columns(db, replaced_texts, item_id=list(item_ids), text=list(map(replaced.get, item_ids)), **key)
        if replaced_ids := [item for item in item_ids if item in replaced]:
            db.execute(item_texts.delete().where(_CURRENT.project_id == project_id, _CURRENT.item_id.in_(replaced_ids)))
        insert_texts(db, project_id, {item: text for item in item_ids if (text := texts[item]) is not None})

    for chunk in batched(texts, _REPLACEMENTS_PER_WRITE, strict=False):
        stage_write(db, partial(replace_chunk, chunk), len(chunk))


def insert_texts(db: Connection, project_id: int, texts: dict[int, str]) -> None:
    bulk.stage_columns(db, item_texts, item_id=list(texts), text=list(texts.values()), project_id=project_id)


def find_restored_texts(
    project: ProjectSnapshot, position: int | None, ignored: Collection[int], repeated_positions: Mapping[int, int]
) -> dict[int, str | None]:
    """Return the replacements that undo the texts written at ``position``.

    Each item gets its latest version written outside the positions ``ignored``. An item that has none loses its text.
    ``repeated_positions`` has more items to restore, each with the position at which a write repeated its text, or 0.
    """
    db = project.db
    replaced_ids = select(_REPLACED.item_id).filter_by(project_id=project.id, position=position)
    ids_with_text = select(_CURRENT.item_id).filter_by(project_id=project.id)
    is_written = ((items.c.position == position) & items.c.id.in_(ids_with_text)) | items.c.id.in_(replaced_ids)
    query = select(items.c.id, items.c.position).where(items.c.project_id == project.id)
    created_positions = dict(db.execute(query.where(is_written)).all())
    for ids in batched(repeated_positions.keys() - created_positions.keys(), _MAX_QUERY_KEYS, strict=False):
        created_positions.update(db.execute(query.where(items.c.id.in_(ids))).all())
    texts: dict[int, str | None] = {}
    for chunk in batched(created_positions.items(), _MAX_QUERY_KEYS, strict=False):
        for item, versions in read_text_versions(db, project.id, dict(chunk)).items():
            while versions[-1].position > project.projection.position:
                versions.pop()
            repeated_at = repeated_positions.get(item, 0)
            kept = (
                row.text for row in reversed(versions) if row.position not in ignored or row.position <= repeated_at
            )
            if (text := next(kept, None)) != versions[-1].text:
                texts[item] = text
    return texts


def restore_texts(writer: ProjectWriter, texts: dict[int, str | None]) -> None:
    """Store a result of ``find_restored_texts``."""
    for chunk in batched(texts.items(), _MAX_QUERY_KEYS, strict=False):
        replace_texts(writer.db, writer.id, writer.take_position(), writer.allocate_seq(), dict(chunk))


def _read_replaced_rows(
    db: Connection, project_id: int, item_ids: Sequence[int], after_position: int
) -> Sequence[tuple[int, int, str | None]]:
    query = select(_REPLACED.item_id, _REPLACED.position, _REPLACED.text).where(
        _REPLACED.project_id == project_id,
        match_ids(db, _REPLACED.item_id, item_ids),
        _REPLACED.position > after_position,
    )
    return db.execute(query.order_by(*replaced_texts.primary_key)).all()
