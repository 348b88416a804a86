"""The queries over a range of a project's log. Most are built once, because a replica runs them before many reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import orjson
from sqlalchemy import BigInteger, ColumnElement, Connection, Integer, Table, bindparam, cast, func, select

from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, group_rows
from agreegate.core.json_values import ObjectList, freeze_value
from agreegate.domain.changes import AddedQuestion, Annotator, AttributeUpdate, Changes, Decision, Guideline, LabelRows
from agreegate.domain.questions import Question
from agreegate.storage import tables
from agreegate.storage.column_reader import PagedQuery, Query

type ItemCondition = Callable[[ColumnElement[int]], ColumnElement[bool]]  # of a table's ``item_id``


def select_committed(table: Table, *columns: Any) -> Query:
    """Select the project's rows up to the end of a range. It takes ``LogRange.parameters``."""
    selected = [table.c[column] if isinstance(column, str) else column for column in columns]
    return select(*selected).where(table.c.project_id == bindparam("project"), table.c.position <= bindparam("last"))


def select_new(table: Table, *columns: Any) -> Query:
    """As ``select_committed``, from the start of the range."""
    return select_committed(table, *columns).where(table.c.position >= bindparam("first"))


def select_in_order(table: Table, *columns: Any) -> Query:
    return select_new(table, *columns).order_by(*table.primary_key)


def _page_by_position(table: Table, *columns: Any) -> PagedQuery:
    return PagedQuery(select_committed(table, *columns), table.c.position, table.c.seq)


def _build_label_query() -> PagedQuery:
    row = tables.labels.c
    flags = [cast(flag, Integer) for flag in (row.is_current, row.is_counted, row.is_assisted)]
    # Most of the cost is per value read, so small columns are packed into 64-bit integers.
    key = cast(row.item_id, BigInteger) * 2**24 + row.annotator_id
    payload = (cast(func.coalesce(row.answer, MISSING_CODE) + 1, BigInteger) * 2**7 + row.trial) * 8
    location = cast(row.position, BigInteger) * 2**24 + row.question_id
    packed = (key, payload + flags[0] * 4 + flags[1] * 2 + flags[2], location)
    return _page_by_position(tables.labels, *(column.label(None) for column in packed), "labeled_at")


LABEL_QUERY = _build_label_query()
ATTRIBUTE_QUERY = _page_by_position(tables.item_facts, "item_id", "name", "value")
DECISION_COLUMNS = ("question_id", "item_id", func.coalesce(tables.decisions.c.answer, MISSING_CODE), "decided_at")
_ITEM_QUERY = PagedQuery(select_committed(tables.items, "key"), tables.items.c.id)
_ANNOTATOR_QUERY = PagedQuery(select_committed(tables.annotators, "key", "former_digest"), tables.annotators.c.id)
_LABEL_VALUE_QUERY = PagedQuery(
    select_committed(tables.answers, "value").where(tables.answers.c.question_id == bindparam("question")),
    tables.answers.c.code,
)
_SELECT_QUESTIONS_WITH_VALUES = select_new(tables.answers, "question_id").distinct()
_SELECT_DETAILS = select_in_order(tables.annotator_details, "annotator_id", *Annotator._fields)
_SELECT_DECISIONS = select_in_order(tables.decisions, *DECISION_COLUMNS, "unfreezes")
_PROBED_TABLES = (tables.guidelines, tables.questions, tables.annotator_details, tables.decisions)
_PROBE_TABLES = select(*(select_new(table, "position").exists() for table in _PROBED_TABLES))


class LogRange:
    """The commits from position ``first`` to ``last``. ``item_condition`` limits attributes, labels and decisions."""

    def __init__(
        self, db: Connection, project_id: int, first: int, last: int, item_condition: ItemCondition | None = None
    ) -> None:
        self.db, self.project_id, self._first, self._item_condition = db, project_id, first, item_condition
        self.parameters = {"project": project_id, "first": first, "last": last}

    def read_settings(self, annotator_count: int) -> Changes:
        """Return the guidelines, questions and annotators. ``annotator_count`` annotators precede the range."""
        changes = Changes()
        if tables.guidelines in self._changed_tables:
            changes.guidelines = self._read_guidelines()
        if tables.questions in self._changed_tables:
            changes.added_questions = self._read_added_questions()
        if tables.annotator_details in self._changed_tables:
            rows = self.db.execute(_SELECT_DETAILS, self.parameters)
            changes.annotator_details = {annotator: Annotator(*fields) for annotator, *fields in rows}
        for keys, digests in _ANNOTATOR_QUERY.iterate_pages(self.db, self.parameters, annotator_count):
            changes.annotators += keys
            changes.erased |= {digest: key for key, digest in zip(keys, digests, strict=True) if digest is not None}
        return changes

    def iterate_item_keys(self, first_code: int) -> Iterator[list[str]]:
        return (keys for (keys,) in _ITEM_QUERY.iterate_pages(self.db, self.parameters, first_code))

    def list_questions_with_values(self) -> list[int]:
        """Return the ids of the questions that gain label values."""
        return list(self.db.scalars(_SELECT_QUESTIONS_WITH_VALUES, self.parameters))

    def iterate_label_values(self, question_id: int, first_code: int) -> Iterator[list[Any]]:
        pages = _LABEL_VALUE_QUERY.iterate_pages(self.db, self.parameters | {"question": question_id}, first_code)
        return (parse_values(texts) for (texts,) in pages)

    def iterate_attributes(self, query: PagedQuery = ATTRIBUTE_QUERY) -> Iterator[AttributeUpdate]:
        """Yield the attribute writes of ``query``, oldest first."""
        for page in self._iterate_pages(query, tables.item_facts):
            for ((name, item, value),) in split_attributes(*page):
                latest = len(item) - 1 - np.unique(item[::-1], return_index=True)[1]
                column = EncodedColumn(value.values, value.codes[latest]).drop_unused_values()
                yield AttributeUpdate(name, item[latest], column)

    def iterate_labels(self) -> Iterator[LabelRows]:
        """Yield the label rows, each question's oldest first."""
        for page in self._iterate_pages(LABEL_QUERY, tables.labels):
            yield from (rows for (rows,) in split_labels(*page))

    def read_decisions(self) -> list[Decision]:
        if tables.decisions not in self._changed_tables:
            return []
        query = _SELECT_DECISIONS
        if self._item_condition:
            query = query.where(self._item_condition(tables.decisions.c.item_id))
        rows = self.db.execute(query, self.parameters)
        return [Decision(id, item, code, at, unfreezes=unfreezes) for id, item, code, at, unfreezes in rows]

    @cached_property
    def _changed_tables(self) -> set[Table]:
        flags = self.db.execute(_PROBE_TABLES, self.parameters).one()
        return {table for table, has_rows in zip(_PROBED_TABLES, flags, strict=True) if has_rows}

    def _iterate_pages(self, query: PagedQuery, table: Table) -> Iterator[list[Any]]:
        if self._item_condition:
            query = query.add_condition(self._item_condition(table.c.item_id))
        return query.iterate_pages(self.db, self.parameters, self._first, 0)

    def _read_guidelines(self) -> list[Guideline]:
        columns = ("id", "version", "effective_from", "position", "notes", "text", "examples")
        rows = self.db.execute(select_in_order(tables.guidelines, *columns), self.parameters).all()
        return [
            Guideline(version, self._read_questions(id), effective_from, position, notes, text, tuple(examples))
            for id, version, effective_from, position, notes, text, examples in rows
        ]

    def _read_questions(self, guideline_index: int) -> tuple[Question, ...]:
        columns = tables.questions.c
        return self._select_questions(columns.guideline_id == guideline_index, columns.position.is_(None))

    def _read_added_questions(self) -> list[AddedQuestion]:
        rows = self.db.execute(select_in_order(tables.questions, "id", "guideline_id"), self.parameters).all()
        questions = self._select_questions(tables.questions.c.id.in_([id for id, _ in rows]))
        return [AddedQuestion(id, index, question) for (id, index), question in zip(rows, questions, strict=True)]

    def _select_questions(self, *conditions: Any) -> tuple[Question, ...]:
        questions, categories = tables.questions.c, tables.categories.c
        filters = (questions.project_id == self.project_id, *conditions)
        names = defaultdict(list)
        query = select(questions.id, categories.name).join(tables.categories).where(*filters).order_by(categories.code)
        for question_id, name in self.db.execute(query):
            names[question_id].append(name)
        rows = self.db.execute(select(tables.questions).where(*filters).order_by(questions.id))
        return tuple(
            Question(row.name, row.scale, tuple(names[row.id]), row.costs, **row.options or {}) for row in rows
        )


def split_attributes(items: Array, names: list[str], values: list[Any], *extras: Array) -> Iterator[tuple[Any, ...]]:
    """From the columns of ATTRIBUTE_QUERY, yield per attribute an AttributeUpdate with all its rows, and ``extras``."""
    name, value = EncodedColumn.from_values(names), EncodedColumn.from_values(values)
    for code, rows in group_rows(name.codes):
        column = EncodedColumn(value.values, value.codes[rows]).drop_unused_values()
        if name.values[code].startswith("gold:"):
            column = EncodedColumn(parse_values(column.values), column.codes)
        yield AttributeUpdate(name.values[code], items[rows], column), *(extra[rows] for extra in extras)


def split_labels(*columns: Array) -> Iterator[tuple[Any, ...]]:
    """From the columns of LABEL_QUERY, yield per question its LabelRows, then its rows of any further columns."""
    for question_id, rows in group_rows(columns[2] & (2**24 - 1)):
        selected = [column[rows] for column in columns]
        yield _unpack_labels(question_id, *selected[:4]), *selected[4:]


def parse_values(json_texts: list[str]) -> list[Any]:
    document = f"[{','.join(json_texts)}]"
    if "[{" not in document:
        return list(map(freeze_value, orjson.loads(document)))
    # A list of objects is stored as its ObjectList's encoding, so it need not be decoded.
    return [
        ObjectList(text.encode()) if text.startswith("[{") else freeze_value(orjson.loads(text)) for text in json_texts
    ]


def _unpack_labels(question_id: int, key: Array, payload: Array, location: Array, labeled_at: Array) -> LabelRows:
    item, annotator, code, position = (
        column.astype(np.int32) for column in (key >> 24, key & (2**24 - 1), (payload >> 10) - 1, location >> 24)
    )
    trial = (payload >> 3).astype(np.uint8) & 127
    flags = payload & 4 > 0, payload & 2 > 0, payload & 1 > 0
    return LabelRows(question_id, item, annotator, trial, code, labeled_at, position, *flags)
