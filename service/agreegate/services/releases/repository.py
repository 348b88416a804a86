"""Releases and blocked attempts in the database. Reading one never loads the project's labels."""

import hashlib
import unicodedata
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from sqlalchemy import Connection, Table, func, select

from agreegate.analysis.gate.annotator_renaming import Renamer
from agreegate.analysis.releases.bundle import JSONL, POLICY, stream_bundle
from agreegate.analysis.releases.coco import stream_coco
from agreegate.analysis.releases.conll import stream_conll
from agreegate.analysis.releases.final_labels import COLUMNS
from agreegate.analysis.releases.object_exports import COCO, ItemObjects, select_question
from agreegate.analysis.releases.pseudonyms import build_reidentifier, rename_annotators
from agreegate.analysis.releases.results import BlockedRelease, ReleaseRecord, ReleaseSummary
from agreegate.core import limits
from agreegate.core.errors import ConflictError, NotFoundError, TooLargeError
from agreegate.core.json_values import dump_json, freeze_value
from agreegate.core.pagination import Json, Listing, Page
from agreegate.domain.scales import get_scale_class
from agreegate.services.exporting import stream_export
from agreegate.storage.operations import record_operation
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore, find_project
from agreegate.storage.tables import annotators, blocked_releases, release_pieces, releases

TEXTS = "texts.jsonl"  # stored for CoNLL exports; the record and the bundle exclude it

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # a chunk without it has zlib's format, as in 0.1.0
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
_MAX_RECORDED_ATTEMPTS = 100
_SUMMARY_KEYS = ("name", "created_at", "verdict", "policy", "position", "scope", "rows", "sha256", "data_version")
_POLICY_HISTORY_FIELDS = ("version", "position", "rules_position")


class DuplicateReleaseError(ConflictError):
    """A release with this name and identical content exists."""


@dataclass(frozen=True)
class Release:
    """A stored release. Each chunk of a file is read over its own connection, so a slow download holds none."""

    store: ProjectStore
    slug: str
    project_id: int
    id: int
    text: bytes

    @cached_property
    def record(self) -> ReleaseRecord:
        """The record as a bundle has it, with pseudonyms, and the digest of its bytes."""
        record: ReleaseRecord = orjson.loads(self.text)
        return record | {"fingerprint": hashlib.sha256(self.text).hexdigest()}

    def describe_release(self) -> ReleaseRecord:
        return rename_annotators(self.record, self._load_reidentifier())

    def stream_file(self, file: str) -> Iterator[bytes]:
        row = release_pieces.c
        conditions = (row.project_id == self.project_id, row.release_id == self.id, row.file == file)
        if file in self.record["files"]:
            chunk_count = self.record["files"][file]["pieces"]
        else:
            with self.store.database.open_connection() as db:
                chunk_count = db.execute(select(func.count()).where(*conditions)).scalar_one()
        for seq in range(chunk_count):
            with self.store.database.open_connection() as db:
                chunk = db.execute(select(row.content).where(*conditions, row.seq == seq)).scalar_one()
            yield zstd.decompress(chunk) if chunk.startswith(_ZSTD_MAGIC) else zlib.decompress(chunk)

    def stream_labels(self, format: str) -> Iterator[bytes]:
        if f"labels.{format}" in self.record["files"]:
            return self.stream_file(f"labels.{format}")
        scales = {
            (question["name"], guideline["version"]): get_scale_class(question["scale"])
            for guideline in self.record["guidelines"]
            for question in guideline["questions"]
        }
        rows = (
            (item, question, scales[question, version].build_export_cell(freeze_value(label)), basis, version)
            for item, question, label, basis, version in map(dict.values, self._iter_records(JSONL))
        )
        return stream_export(self.store, self.slug, format, COLUMNS, rows)

    def stream_objects(self, format: str, question: str | None = None) -> Iterator[bytes]:
        """Return one question's final labels as COCO or CoNLL. Any error is raised before it returns."""
        name, categories = select_question(self.record, format, question)

        def read_labels() -> ItemObjects:
            rows = (row for row in self._iter_records(JSONL) if row["question"] == name and row["label"] is not None)
            return ((row["item"], row["label"]) for row in rows)

        if format == COCO:
            return stream_coco(read_labels(), categories, self.record)
        return stream_conll(read_labels, {row["item"]: row["text"] for row in self._iter_records(TEXTS)})

    def stream_archive(self, include_ids: bool = False) -> Iterator[bytes]:
        ids = None
        if include_ids:
            reidentify = self._load_reidentifier()
            ids = {name: reidentify(name) for names in self.record["annotators"].values() for name in names}
        return stream_bundle(self.text, {file: self.stream_file(file) for file in self.record["files"]}, ids)

    def _iter_records(self, file: str) -> Iterator[Json]:
        return (orjson.loads(line) for chunk in self.stream_file(file) for line in chunk.splitlines())

    def _load_reidentifier(self) -> Renamer:
        with self.store.database.open_connection() as db:
            return _load_reidentifier(db, self.project_id)


def open_release(store: ProjectStore, slug: str, name: str) -> Release:
    with store.database.open_connection() as db:
        project_id = find_project(db, slug)
        conditions = (releases.c.project_id == project_id, releases.c.name == unicodedata.normalize("NFC", name))
        row = db.execute(select(releases.c.id, releases.c.record).where(*conditions)).first()
    if row is None:
        raise NotFoundError(t"There is no release {name!r}.")
    return Release(store, slug, project_id, row.id, row.record.encode())


def get_release(store: ProjectStore, slug: str, name: str) -> ReleaseRecord:
    return open_release(store, slug, name).describe_release()


def list_releases(store: ProjectStore, slug: str, page: Page) -> Listing[ReleaseSummary]:
    """List release summaries, newest first."""
    with store.database.open_connection() as db:
        return page.wrap_results(*_list_newest_rows(db, releases, "summary", find_project(db, slug), page))


def list_attempts(store: ProjectStore, slug: str, page: Page) -> Listing[BlockedRelease]:
    """List blocked attempts, newest first."""
    with store.database.open_connection() as db:
        project_id = find_project(db, slug)
        attempts, total = _list_newest_rows(db, blocked_releases, "attempt", project_id, page)
        reidentify = _load_reidentifier(db, project_id)
    return page.wrap_results([rename_annotators(attempt, reidentify) for attempt in attempts], total)


def list_earlier_attempts(project: ProjectSnapshot) -> tuple[list[BlockedRelease], int]:
    """Return the latest blocked attempts, oldest first, and their total count, whatever their names."""
    attempts, total = _list_newest_rows(
        project.db, blocked_releases, "attempt", project.id, Page(_MAX_RECORDED_ATTEMPTS)
    )
    return attempts[::-1], total


def get_first_attempt_position(project: ProjectSnapshot) -> int | None:
    query = select(func.min(blocked_releases.c.position)).where(blocked_releases.c.project_id == project.id)
    position: int | None = project.db.scalar(query)
    return position


def check_name_is_free(db: Connection, project_id: int, name: str, record: Json | None = None) -> None:
    """Raise ConflictError if ``name`` exists: a DuplicateReleaseError if its content is that of ``record``."""
    query = select(releases.c.record).where(releases.c.project_id == project_id, releases.c.name == name)
    if existing_text := db.scalar(query):
        is_identical = record is not None and _extract_content(orjson.loads(existing_text)) == _extract_content(record)
        error_type = DuplicateReleaseError if is_identical else ConflictError
        raise error_type(t"There is already a release {name!r}, and a release never changes.")


def _extract_content(record: Json) -> Json:
    """Return what a repeated release must match. Times, positions and the policy's version number may differ."""
    return {field: record[field] for field in ("scope", "data_version", "seed", "annotators")} | {
        "files": {file: attributes["sha256"] for file, attributes in record["files"].items() if file != POLICY},
        "policy": {key: value for key, value in record["policy_settings"].items() if key not in _POLICY_HISTORY_FIELDS},
    }


def save_attempt(store: ProjectStore, slug: str, project_id: int, attempt: BlockedRelease) -> None:
    with _begin_release(store, slug, project_id) as db:
        _insert_row(db, project_id, blocked_releases, position=attempt["position"], attempt=attempt)


def compress_chunk(chunk: bytes) -> bytes:
    """Return a chunk of a file in the form that ``save_release`` takes."""
    return zstd.compress(chunk, options=_ZSTD_OPTIONS)


def save_release(store: ProjectStore, slug: str, project_id: int, record: Json, chunks: dict[str, list[bytes]]) -> None:
    text = dump_json(record, orjson.OPT_INDENT_2)
    if len(text) > limits.RECORD_BYTES:
        raise TooLargeError("The policy makes too many checks for a release to record. Narrow its rules with 'only'.")
    summary = {field: record[field] for field in _SUMMARY_KEYS} | {"fingerprint": hashlib.sha256(text).hexdigest()}
    stored_record = orjson.loads(text)
    with _begin_release(store, slug, project_id) as db:
        check_name_is_free(db, project_id, record["name"], stored_record)
        id = _insert_row(db, project_id, releases, name=record["name"], summary=summary, record=text.decode())
        record_operation(db, project_id, "release.create", {"release": record["name"]})
        rows = [
            {"project_id": project_id, "release_id": id, "file": file, "seq": seq, "content": content}
            for file, contents in chunks.items()
            for seq, content in enumerate(contents)
        ]
        db.execute(release_pieces.insert(), rows)


@contextmanager
def _begin_release(store: ProjectStore, slug: str, project_id: int) -> Iterator[Connection]:
    """Hold the write lock of the project that was released, without loading its labels."""
    with store.database.begin_transaction(slug) as db:
        if find_project(db, slug) != project_id:
            raise NotFoundError(t"The project {slug!r} was deleted during the release.")
        yield db


def _insert_row(db: Connection, project_id: int, table: Table, **values: object) -> int:
    id = _count_rows(db, table, project_id) + 1
    db.execute(table.insert().values(project_id=project_id, id=id, **values))
    return id


def _count_rows(db: Connection, table: Table, project_id: int) -> int:
    """A project's rows are numbered from 1, with no gaps."""
    return db.scalar(select(func.max(table.c.id)).where(table.c.project_id == project_id)) or 0


def _list_newest_rows(db: Connection, table: Table, column: str, project_id: int, page: Page) -> tuple[list[Any], int]:
    total = _count_rows(db, table, project_id)
    query = select(table.c[column]).where(table.c.project_id == project_id, table.c.id <= total - page.cursor)
    return list(db.scalars(query.order_by(table.c.id.desc()).limit(page.limit))), total


def _load_reidentifier(db: Connection, project_id: int) -> Renamer:
    query = select(annotators.c.key).where(annotators.c.project_id == project_id).order_by(annotators.c.id)
    return build_reidentifier(db.scalars(query).all())
