"""Writes Changes as rows of a project's log."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.core.json_values import dump_json
from agreegate.domain.changes import Annotator, Changes, Guideline
from agreegate.domain.projection import Projection
from agreegate.domain.questions import Question
from agreegate.storage import bulk, tables
from agreegate.storage.allocator import release_page_cache
from agreegate.storage.item_texts import insert_texts, replace_texts

_LARGE_WRITE_ROWS = 100_000


class LogWriter:
    """Writes the rows of one commit, numbering them in order."""

    def __init__(self, db: Connection, project_id: int, position: int, actor: str | None) -> None:
        self._db, self._project_id, self._position, self._actor = db, project_id, position, actor
        self._scope = {"project_id": project_id, "position": position}
        self._seq = 0

    def allocate_seq(self) -> int:
        self._seq += 1
        return self._seq - 1

    def save_changes(self, projection: Projection, changes: Changes) -> None:
        """Store ``changes``, which ``projection`` has not applied yet."""
        first_seq = self._seq
        for table, encoder, keys in (
            (tables.annotators, projection.annotators, changes.annotators),
            (tables.items, projection.items, changes.items),
        ):
            if keys:
                self._insert_rows(table, id=np.arange(len(encoder), len(encoder) + len(keys)), key=keys)
        if changes.annotator_details:
            details = _transpose_rows(Annotator._fields, changes.annotator_details.values())
            self._append_rows(tables.annotator_details, annotator_id=list(changes.annotator_details), **details)
        for name, item, value in changes.attributes:
            values = list(map(_dump_json, value.values)) if name.startswith("gold:") else value.values
            cells = EncodedColumn(values, value.codes).to_list()
            self._append_rows(tables.item_facts, item_id=item, name=name, value=cells)
        if changes.texts:
            self._save_texts(len(projection.items), changes.texts)
        for question_id, values in changes.label_values.items():
            codes = np.arange(len(values)) + len(projection.question_label_sets[question_id].label_values)
            self._insert_rows(tables.answers, code=codes, question_id=question_id, value=list(map(_dump_json, values)))
        for labels in changes.labels:
            self._append_rows(
                tables.labels,
                item_id=labels.item,
                question_id=labels.question_id,
                annotator_id=labels.annotator,
                trial=labels.trial,
                answer=bulk.replace_missing(labels.value_code),
                labeled_at=labels.timestamp,
                is_current=labels.current,
                is_counted=labels.counted,
                is_assisted=labels.assisted,
            )
        for guideline in changes.guidelines:  # after the stageable rows, because this begins the final transaction
            self._save_guideline(projection, guideline)
        for added in changes.added_questions:
            self._save_question(*added, self._position)
        if changes.decisions:
            names = ("question_id", "item_id", "answer", "decided_at", "reviewer", "cause", "note", "unfreezes")
            columns: dict[str, Any] = _transpose_rows(names, changes.decisions)
            columns["answer"] = bulk.replace_missing(np.array(columns["answer"]))
            self._append_rows(tables.decisions, actor=[self._actor] * len(changes.decisions), **columns)
        if self._seq - first_seq > _LARGE_WRITE_ROWS:  # applying the changes is the write's peak of memory
            release_page_cache(self._db)

    def _save_guideline(self, projection: Projection, guideline: Guideline) -> None:
        db, project = self._db, {"project_id": self._project_id}
        guideline_index = len(projection.guidelines)
        fields = {name: value for name, value in vars(guideline).items() if name != "questions"}
        db.execute(tables.guidelines.insert(), project | fields | {"id": guideline_index})
        for id, question in enumerate(guideline.questions, len(projection.question_label_sets)):
            self._save_question(id, guideline_index, question, None)

    def _save_question(self, id: int, guideline_index: int, question: Question, position: int | None) -> None:
        project = {"project_id": self._project_id}
        fields: dict[str, Any] = {"id": id, "guideline_id": guideline_index, "position": position}
        fields |= {"name": question.name, "scale": question.scale, "costs": question.costs}
        options = question.options | ({"renamed_from": question.renamed_from} if question.renamed_from else {})
        self._db.execute(tables.questions.insert(), project | fields | {"options": options or None})
        codes, names = np.arange(len(question.categories)), list(question.categories)
        bulk.insert_columns(self._db, tables.categories, code=codes, name=names, question_id=id, **project)

    def _save_texts(self, item_count: int, texts: dict[int, str]) -> None:
        insert_texts(self._db, self._project_id, {item: text for item, text in texts.items() if item >= item_count})
        replacements: dict[int, str | None] = {item: text for item, text in texts.items() if item < item_count}
        if replacements:
            replace_texts(self._db, self._project_id, self._position, self.allocate_seq(), replacements)

    def _allocate_seqs(self, count: int) -> Array:
        self._seq += count
        return np.arange(self._seq - count, self._seq)

    def _append_rows(self, table: Table, **columns: Any) -> None:
        self._insert_rows(table, seq=self._allocate_seqs(len(next(iter(columns.values())))), **columns)

    def _insert_rows(self, table: Table, **columns: Any) -> None:
        bulk.stage_columns(self._db, table, **self._scope, **columns)


def _transpose_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _dump_json(value: object) -> str:
    return dump_json(value).decode()
