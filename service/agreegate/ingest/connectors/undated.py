"""Matches annotations by task and author, for exports that have no annotation ids or timestamps."""

from operator import itemgetter

import numpy as np

from agreegate.core.arrays import MISSING_CODE
from agreegate.domain.projection import Projection
from agreegate.ingest.connectors.history import History, Record, Revision


def find_undated_uid(records: dict[str, Record], task: str) -> str | None:
    """Return the uid of the one of an author's ``records`` that is on ``task`` and has no annotation id yet."""
    return next((uid for uid, record in records.items() if not record.id and record.task == task), None)


def import_stored_labels(projection: Projection, history: History, item: str, author: str) -> list[Revision]:
    """Add to ``history.ratings`` the labels that were stored without a history. Returns one revision per version."""
    item_code, author_code = projection.items.get_code(item), projection.annotators.get_code(author)
    if MISSING_CODE in (item_code, author_code) or author in map(itemgetter(0), history.ratings):
        return []
    return _import_ratings(projection, history, item_code, author_code)


def _import_ratings(projection: Projection, history: History, item_code: int, author_code: int) -> list[Revision]:
    author = projection.annotators[author_code]
    revisions: dict[str, Revision] = {}
    for labels in projection.question_label_sets:
        (row,) = labels.find_rows(np.array([item_code]), np.array([author_code]), np.ones(1, np.uint8))
        if row["answer"] != MISSING_CODE:
            value, at = labels.label_values[int(row["answer"])], int(row["at"])
            empty_revision = Revision(at, at, {}, (), False, False, True, False, labels.version, None, False)
            revision = revisions.setdefault(labels.version, empty_revision)
            if labels.question.label_type.is_structured:
                revision.structured[labels.question.name] = {"value": value}
            else:
                revision.answers[labels.question.name] = value
            history.ratings.append((author, labels.version, labels.question.name, value, at))
    return list(revisions.values())


def import_item_labels(projection: Projection, history: History, item: str, task: str) -> None:
    """Give ``task`` a record for each annotator whose labels on ``item`` were stored without a history."""
    item_codes = np.array([projection.items.get_code(item)])
    codes = {
        code
        for labels in projection.question_label_sets
        for code in labels.get_rows(item_codes)[1]["annotator"].tolist()
    }
    item_code = int(item_codes[0])
    rated_authors = set(map(itemgetter(0), history.ratings))
    for code in sorted(codes):
        author = projection.annotators[code]
        if author not in rated_authors and (revisions := _import_ratings(projection, history, item_code, code)):
            history.records[f"undated {len(history.records)}"] = Record("", task, "", author, revisions)


def prepend_revisions(record: Record, revisions: list[Revision], before: int) -> None:
    """Insert undated ``revisions`` ahead of the time ``before``: their own timestamps are only import times."""
    for revision in revisions:
        revision.at = revision.saved_at = min(revision.at, before - 1)
    record.revisions[:0] = revisions
