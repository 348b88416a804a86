"""Stored sampling plans, which are immutable."""

import secrets
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import orjson
from sqlalchemy import ColumnElement, Integer, func, select

from agreegate.analysis.gate.policy import DEFAULT_POLICY
from agreegate.analysis.gate.scope import ResolvedScope, Scope
from agreegate.analysis.sampling.draw import Draw, DrawnItems, PlanRequest
from agreegate.analysis.sampling.needs_labels import NeedsLabelsDraw
from agreegate.analysis.sampling.uncovered import UncoveredDraw
from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE, EncodedColumn, append_value
from agreegate.core.errors import InvalidInputError, NotFoundError
from agreegate.core.pagination import Json, Listing, Page
from agreegate.domain.changes import AttributeUpdate, Changes
from agreegate.domain.projection import Projection
from agreegate.ingest.item_attributes import add_attributes
from agreegate.services.policies import find_policy
from agreegate.services.sampling.results import Plan, PlanReceipt, PlanSummary, SizeAssumptions
from agreegate.services.sampling.sample_size import estimate_sample_size
from agreegate.storage import bulk, column_reader
from agreegate.storage.planned_writes import ConcurrentWrites, begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import plan_items, plans

_COLUMNS = ("item_id", "is_targeted", "first_annotator_id", "second_annotator_id", "is_started")
_GATE_PARAMETERS = ("policy", "question", "guideline", "start", "end", "omit")


class _PlanRow(TypedDict):
    """A row of the ``plans`` table. In a dry run ``id`` and ``position`` are None."""

    id: int | None
    position: int | None
    created_at: int
    created_by: str
    guideline_id: int
    request: Json
    summary: PlanSummary


class _Draft(NamedTuple):
    """``changes`` is None if ``row`` is already stored."""

    row: _PlanRow
    drawn: DrawnItems
    plan: Plan
    changes: Changes | None = None

    def count_rows(self) -> int:
        return 0 if self.changes is None else len(self.drawn.item)

    def is_outdated(self, writes: ConcurrentWrites) -> bool:
        if self.changes is None:
            return False
        return bool(self.changes.annotators and writes.has_new_annotators) or writes.has_written_items(self.drawn.item)


def create_plan(
    store: ProjectStore, slug: str, body: Json, created_by: str, verify_preview: Callable[[Plan], None] = lambda _: None
) -> PlanReceipt:
    """Draw a plan from the ``body`` of ``POST /plans``. The same seed and settings return the stored plan.

    ``verify_preview`` receives the dry run's plan before any write, and raises to cancel the request.
    """
    settings = dict(body)
    dry_run, requested_names = settings.pop("dry_run", False), settings.pop("annotators", None)
    strata = tuple(sorted(set(settings.pop("strata", ()))))
    gate_query = None
    if settings.pop("uncovered", False):
        gate_query = {name: settings.pop(name) for name in _GATE_PARAMETERS if name in settings} | {"strata": strata}
        settings |= {"size": 0, "reuse": True}
    if needs_labels := settings.pop("needs_labels", False):
        settings = {"size": settings.get("size", 0), "reuse": True} | {
            name: settings[name] for name in ("seed", "by") if name in settings
        }
    assumptions: Any = {name: settings.pop(name) for name in SizeAssumptions.__annotations__ if name in settings}
    advice = estimate_sample_size(store, slug, strata=strata, **assumptions) if assumptions else None
    settings = {"seed": secrets.randbelow(2**31), "size": advice and advice["more"]} | settings

    def draw_plan(project: ProjectSnapshot) -> _Draft:
        projection, changes = project.projection, Changes()
        names = _resolve_annotators(projection, requested_names, allow_one=gate_query is not None)
        codes, changes.annotators = projection.annotators.preview_codes(names)
        request = PlanRequest(annotators=codes.tolist(), strata=strata, **settings)
        current_index = projection.get_guideline_index()
        # An uncovered plan can be for an older version, so its request records the version that was current.
        extra = {} if gate_query is None else {"uncovered": gate_query | {"generation": current_index}}
        population = {"needs_labels": True} if needs_labels else {}
        stored_request = orjson.loads(orjson.dumps(asdict(request) | extra | population))
        for row in _read_rows(project, _build_visibility_filter(project)):
            if (extra or row["guideline_id"] == current_index) and _has_settings(row, stored_request, assumptions):
                drawn = read_plan_items(project, row["id"])
                verify_preview(plan := _describe_plan(project, row, drawn))
                return _Draft(row, drawn, plan)
        if advice and not advice["more"] and not (request.min_per_stratum or request.oversample):
            raise InvalidInputError(
                t"The gate's sample has {advice['have']:,} items already, of {advice['items']:,} advised."
            )
        if gate_query:
            draw = _draw_uncovered(project, request, names, gate_query)
        else:
            draw = (NeedsLabelsDraw if needs_labels else Draw)(projection, request, names)
        row = _PlanRow(
            id=None,
            position=None,
            created_at=timestamps.get_now(),
            created_by=created_by,
            guideline_id=draw.guideline_index,
            request=stored_request,
            summary={**draw.summarize_draw(), "advice": advice, "assumptions": assumptions or None},
        )
        verify_preview(plan := _describe_plan(project, row, draw.drawn, changes.annotators))
        return _Draft(row, draw.drawn, plan, changes)

    if dry_run:
        with store.get_snapshot(slug) as project:
            draft = draw_plan(project)
    else:
        with begin_planned_write(store, slug, "plan.create", draw_plan, _Draft.is_outdated, _Draft.count_rows) as (
            writer,
            draft,
        ):
            if draft.changes is not None:
                last_id = writer.db.scalar(select(func.max(plans.c.id)).filter_by(project_id=writer.id))
                draft.row["id"] = draft.plan["id"] = (last_id or 0) + 1
                draft.row["position"] = draft.plan["position"] = writer.position
                _save_plan(writer, draft.row, draft.drawn, draft.changes)
    return {**draft.plan, "is_new": draft.changes is not None}


def get_plan(project: ProjectSnapshot, id: int) -> Plan:
    return _describe_plan(project, _read_row(project, id), read_plan_items(project, id))


def list_plans(project: ProjectSnapshot, page: Page) -> Listing[Plan]:
    """List plans, the newest first."""
    query = select(plans.c.id).where(_build_visibility_filter(project)).order_by(plans.c.id.desc())
    ids = project.db.scalars(query).all()
    return page.wrap_results([get_plan(project, id) for id in ids[page.window]], len(ids))


def read_plan_items(project: ProjectSnapshot, id: int | None) -> DrawnItems:
    row = plan_items.c
    query = select(row.seq, *(row[name].cast(Integer).label(name) for name in _COLUMNS))
    seq, *columns = column_reader.read_columns(project.db, query.where(row.project_id == project.id, row.plan_id == id))
    item, targeted, first, second, started = (column[seq.argsort()] for column in columns)
    if project.projection.has_merges:
        merged_codes = append_value(project.projection.merged_codes, MISSING_CODE)
        first, second = merged_codes.take(first), merged_codes.take(second)
        second[second == first] = MISSING_CODE  # one annotator cannot give both labels
    return DrawnItems(item, targeted > 0, first, second, started > 0)


def get_plan_guideline_index(project: ProjectSnapshot, id: int) -> int:
    """Return the index of the guideline version that plan ``id`` was drawn for, or raise NotFoundError."""
    return _read_row(project, id)["guideline_id"]


def _draw_uncovered(project: ProjectSnapshot, request: PlanRequest, names: list[str], gate_query: Json) -> Draw:
    policy = find_policy(project, gate_query.get("policy", DEFAULT_POLICY))
    scope = Scope.from_query(gate_query)
    scope.check_omitted_strata(project.projection)
    return UncoveredDraw(ResolvedScope(project.projection, scope), policy, gate_query.get("question"), request, names)


def _has_settings(row: _PlanRow, request: Json, assumptions: Json) -> bool:
    """Return whether the stored plan ``row`` was drawn with ``request``.

    An advised size changes with the labels and with the gate's bound, so ``assumptions`` are compared instead.
    """
    if row["request"] == request:
        return True
    summary, advice = row["summary"], dict(row["summary"]["advice"] or {})
    if not (assumptions and advice) or row["request"] | {"size": request["size"]} != request:
        return False
    if "assumptions" in summary:
        return summary["assumptions"] == assumptions
    # Version 0.1.0 stored only the advice, which repeats some of the assumptions.
    has_same_source = (advice["shares_from"] == "given") == bool(assumptions.get("shares"))
    return has_same_source and all(advice[name] == assumptions[name] for name in assumptions.keys() & advice.keys())


def _build_visibility_filter(project: ProjectSnapshot) -> ColumnElement[bool]:
    return (plans.c.project_id == project.id) & (plans.c.position <= project.projection.position)


def _read_rows(project: ProjectSnapshot, *conditions: ColumnElement[bool]) -> list[_PlanRow]:
    return [cast(_PlanRow, row._asdict()) for row in project.db.execute(select(plans).where(*conditions))]


def _read_row(project: ProjectSnapshot, id: int) -> _PlanRow:
    if not (rows := _read_rows(project, _build_visibility_filter(project), plans.c.id == id)):
        raise NotFoundError(t"There is no plan {id}.")
    return rows[0]


def _resolve_annotators(projection: Projection, names: list[str] | None, allow_one: bool) -> list[str]:
    if names is None:
        counted = sorted(
            projection.annotators[code]
            for code in (projection.is_counted & ~projection.is_partly_excluded).nonzero()[0].tolist()
        )
        return counted if len(counted) > 1 else []
    names = list(map(projection.resolve_merged_id, names))
    for index, name in enumerate(names):
        code = projection.annotators.get_code(name)
        if code != MISSING_CODE and (projection.is_partly_excluded[code] or not projection.is_counted[code]):
            raise InvalidInputError(
                t"{name!r} is a model or excluded, so their labels would not count.", pointer=f"/annotators/{index}"
            )
    if len(set(names)) == 1 and not allow_one:
        detail = t"Name two or more annotators, or none to leave the items unassigned."
        raise InvalidInputError(detail, pointer="/annotators")
    return sorted(set(names))


def _save_plan(writer: ProjectWriter, row: _PlanRow, drawn: DrawnItems, changes: Changes) -> None:
    targeted = drawn.item[drawn.is_targeted]
    for name, items, value in (("sample", targeted, "targeted"), ("plan", drawn.item, str(row["id"]))):
        update = AttributeUpdate(name, items, EncodedColumn.from_constant(value, len(items)))
        add_attributes(writer.projection, update, changes)
    writer.append_changes(changes)
    columns = dict(zip(_COLUMNS, drawn, strict=True))
    bulk.stage_columns(
        writer.db, plan_items, seq=np.arange(len(drawn.item)), **columns, project_id=writer.id, plan_id=row["id"]
    )
    writer.db.execute(plans.insert().values(project_id=writer.id, **row))


def _describe_plan(
    project: ProjectSnapshot, row: _PlanRow, drawn: DrawnItems, new_names: list[str] | None = None
) -> Plan:
    """``new_names`` are the annotators that are not registered yet."""
    projection, request, summary = project.projection, row["request"], row["summary"]
    names = projection.annotators.values + (new_names or [])
    assignees = np.concatenate((drawn.first_annotator[~drawn.is_started], drawn.second_annotator))
    item_counts = np.bincount(assignees[assignees != MISSING_CODE], minlength=len(names)).tolist()
    merged_codes = dict(enumerate(projection.merged_codes.tolist()))
    annotator_codes = dict.fromkeys(merged_codes.get(code, code) for code in request["annotators"])
    is_done = np.zeros(len(drawn.item), bool)
    for labels in projection.get_version_labels(row["guideline_id"]).values():
        if labels.item_bound:
            counts = projection.get_label_counts(labels)
            has_two_labels = append_value(np.diff(counts.response_patterns.offsets) > 1, False)
            is_done |= has_two_labels.take(counts.pattern_codes.take(drawn.item))
    strata = Scope(strata=request["strata"]).to_document()["strata"]
    if advice := summary["advice"]:  # version 0.1.0 had only the fixed bound
        advice = {"bound": "fixed", "minimum_size": 0, **advice}
    return {
        "id": row["id"],
        "position": row["position"],
        "created_by": row["created_by"],
        "created_at": timestamps.format_iso(row["created_at"]),
        "guideline": projection.guidelines[row["guideline_id"]].version,
        "seed": request["seed"],
        "min_per_stratum": request["min_per_stratum"],
        "oversample": request["oversample"],
        "reuse": request["reuse"],
        "strata": {key: values if len(values) > 1 else values[0] for key, values in strata.items()},
        "items": len(drawn.item),
        "labelled_twice": int(is_done.sum()),
        "annotators": [{"id": names[code], "items": item_counts[code]} for code in annotator_codes],
        "uncovered": None,  # this key and the next are missing from older summaries
        "assumptions": None,
        **summary,
        "advice": advice,
    }
