"""One question's disputes as columns, from which the API's documents and the exports' rows are built."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import pairwise, repeat, starmap
from typing import Any

from sqlalchemy import select

from agreegate.analysis.review.queue import Disputes
from agreegate.analysis.review.suggestions import suggest_by_dawid_skene, suggest_by_vote
from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE, Array, decode_codes
from agreegate.domain.label_summaries import summarize_label
from agreegate.domain.questions import LabelValue
from agreegate.domain.scales.base import Suggestion
from agreegate.services.review.history import get_latest_decisions
from agreegate.services.review.results import Claim, Dispute, DisputeLabel, SuggestedLabel
from agreegate.stats.dawid_skene import DawidSkene
from agreegate.storage.column_reader import match_ids
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.tables import claims

EXPORT_COLUMNS = (
    "item", "question", "guideline", "text", "labels", "severity", "cost", "labeled_at", "sample", "vote",
    "vote_probability", "dawid_skene", "dawid_skene_probability", "claimed_by", "decision", "reviewer", "cause", "note",
)  # fmt: skip
MODEL_COLUMNS = ("model", "model_label")
EXPORT_SUMMARY_LENGTH = 500


class DisputeColumns:
    """The ``rows`` of ``disputes`` at ``position``. Ids and values are append-only, so it needs no lock."""

    def __init__(
        self, project: ProjectSnapshot, position: int, disputes: Disputes, rows: Array, model: DawidSkene | None
    ) -> None:
        self._labels = labels = disputes.question_labels
        items, ratings = (
            disputes.items[rows].tolist(),
            disputes.ratings.take_rows(rows, disputes.ratings.sample.take_rows(rows)),
        )

        def decode_labels(annotator_codes: Array, value_codes: Array) -> tuple[list[str], list[Any]]:
            annotators = decode_codes(project.projection.annotators.values, annotator_codes)
            return annotators, decode_codes(labels.label_values.values, value_codes)

        self._item_ids = list(map(project.projection.items.values.__getitem__, items))
        self._texts = list(map(project.get_texts(items).get, items))
        self._human_labels = decode_labels(ratings.annotator, ratings.codes)
        self._label_slices = list(starmap(slice, pairwise(ratings.lists.offsets.tolist())))
        differences = disputes.model_differences
        self._model_labels = (
            decode_labels(differences.annotators[rows], differences.codes[rows]) if differences else None
        )
        self._severities, self._costs = disputes.severity[rows].tolist(), disputes.cost[rows].tolist()
        self._times = timestamps.format_iso_array(disputes.timestamps[rows])
        self._is_targeted, self._is_superseded = (
            disputes.is_targeted[rows].tolist(),
            disputes.is_superseded[rows].tolist(),
        )
        self._strata = {key: decode_codes(column.values, column.codes[rows]) for key, column in disputes.strata.items()}
        self._votes = suggest_by_vote(labels, ratings)
        self._predictions = suggest_by_dawid_skene(labels.question, ratings, model) if model else None
        self._claims = list(map(_read_claims(project, labels.id, items).get, items))
        decided_items = disputes.items[rows][disputes.decided_codes[rows] != MISSING_CODE].tolist()
        self._decisions = list(map(get_latest_decisions(project, labels, decided_items, position).get, items))

    def iterate_documents(self) -> Iterator[Dispute]:
        entries = _describe_labels(*self._human_labels)
        model_labels = self._model_labels and _describe_labels(*self._model_labels)
        votes, predictions = _describe_suggestions(self._votes), _describe_suggestions(self._predictions or [])
        for row, item_id in enumerate(self._item_ids):
            yield {
                "item": item_id,
                "question": self._labels.question.name,
                "guideline": self._labels.version,
                "text": self._texts[row],
                "labels": entries[self._label_slices[row]],
                "model_label": model_labels[row] if model_labels else None,
                "severity": self._severities[row],
                "cost": self._costs[row],
                "labeled_at": self._times[row],
                "strata": {key: names[row] for key, names in self._strata.items() if names[row] is not None},
                "sample": "targeted" if self._is_targeted[row] else "random",
                "superseded": self._is_superseded[row],
                "suggestions": {"vote": votes[row], "dawid_skene": predictions[row] if predictions else None},
                "claim": self._claims[row],
                "decision": self._decisions[row],
            }

    def iterate_rows(self, stratum_keys: list[str]) -> Iterator[tuple[Any, ...]]:
        """Yield each dispute's EXPORT_COLUMNS, its MODEL_COLUMNS if it has a model's label, then its strata."""
        question, blank = self._labels.question, repeat(None)
        summarize = partial(summarize_label, scale_name=question.scale, max_length=EXPORT_SUMMARY_LENGTH)

        def build_cells(values: Iterable[Any]) -> Iterable[Any]:
            if not question.label_type.is_structured:
                return values
            return (None if value is None else summarize(value) for value in values)

        def get_fields(documents: list[Any], name: str) -> Iterable[Any]:
            return [document and document[name] for document in documents] if any(documents) else blank

        annotators, values = self._human_labels
        entries = list(map(": ".join, zip(annotators, map(cache(summarize), values), strict=True)))
        vote_labels, vote_probabilities = zip(*self._votes, strict=True)
        return zip(
            self._item_ids,
            repeat(question.name),
            repeat(self._labels.version),
            self._texts,
            map("; ".join, map(entries.__getitem__, self._label_slices)),
            self._severities,
            self._costs,
            self._times,
            map(("random", "targeted").__getitem__, self._is_targeted),
            build_cells(vote_labels),
            vote_probabilities,
            *(zip(*self._predictions, strict=True) if self._predictions else (blank, blank)),
            get_fields(self._claims, "reviewer"),
            build_cells(get_fields(self._decisions, "label")),
            *(get_fields(self._decisions, name) for name in ("reviewer", "cause", "note")),
            *((self._model_labels[0], build_cells(self._model_labels[1])) if self._model_labels else ()),
            *(self._strata.get(key, blank) for key in stratum_keys),
            strict=False,
        )


def _describe_labels(annotators: list[str], values: list[Any]) -> list[DisputeLabel]:
    return [{"annotator": annotator, "label": label} for annotator, label in zip(annotators, values, strict=True)]


def _describe_suggestions(suggestions: list[Suggestion[LabelValue]]) -> list[SuggestedLabel]:
    return [{"label": label, "probability": probability} for label, probability in suggestions]


def _read_claims(project: ProjectSnapshot, question_id: int, items: list[int]) -> dict[int, Claim]:
    row = claims.c
    query = select(row.item_id, row.reviewer, row.expires_at).where(
        row.project_id == project.id,
        row.question_id == question_id,
        match_ids(project.db, row.item_id, items),
        row.expires_at > timestamps.get_now(),
    )
    return {
        item: {"reviewer": reviewer, "expires_at": timestamps.format_iso(expires_at)}
        for item, reviewer, expires_at in project.db.execute(query)
    }
