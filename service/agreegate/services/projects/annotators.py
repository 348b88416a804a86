"""Registers and lists annotators, whose kind and exclusion determine whether their labels count."""

from collections import defaultdict
from functools import partial

from agreegate.core import timestamps
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json, Listing, Page
from agreegate.domain.changes import Annotator, Changes
from agreegate.domain.projection import Projection
from agreegate.services.projects.annotator_changes import (
    AnnotatorChanges,
    PreviewVerifier,
    apply_annotator_changes,
    classify_corrections,
)
from agreegate.services.projects.results import AnnotatorReceipt, RegisteredAnnotator
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore


def update_annotators(
    store: ProjectStore,
    slug: str,
    rows: list[Json],
    dry_run: bool = False,
    verify_preview: PreviewVerifier | None = None,
) -> AnnotatorReceipt:
    """Register annotators or change their details. A merged id stands for its target; an erased id is skipped."""
    plan_changes = partial(_plan_update, rows=rows)
    with store.get_snapshot(slug) as project:
        is_correction = bool(classify_corrections(project.projection, plan_changes(project).changes))
    with store.admit_project_job(slug, is_correction):
        return apply_annotator_changes(store, slug, "annotators.update", plan_changes, dry_run, verify_preview)


def _plan_update(project: ProjectSnapshot, rows: list[Json]) -> AnnotatorChanges:
    projection, changes = project.projection, Changes()
    ids_by_index = {
        index: id
        for index, row in enumerate(rows)
        if (id := projection.resolve_merged_id(row["id"])) == projection.resolve_annotator_id(row["id"])
    }
    ids = list(dict.fromkeys(ids_by_index.values()))
    codes, changes.annotators = projection.annotators.preview_codes(ids)
    codes_by_id = dict(zip(ids, codes.tolist(), strict=True))
    stored = dict(enumerate(projection.annotator_details))
    details: dict[int, Annotator] = {}
    reasons: dict[int, str | None] = {}
    for index, id in ids_by_index.items():
        code = codes_by_id[id]
        old = details.get(code, stored.get(code, Annotator()))
        details[code] = _update_details(old, rows[index], f"/annotators/{index}")
        reasons[code] = rows[index].get("reason", details[code].reason)
    changes.annotator_details = {code: new for code, new in details.items() if new != stored.get(code, Annotator())}
    changes.unchanged_kinds = {
        code: new.kind for code, new in details.items() if new.kind_declared and code not in changes.annotator_details
    }
    return AnnotatorChanges(changes, reasons)


def _update_details(old: Annotator, row: Json, pointer: str) -> Annotator:
    """An omitted field is unchanged, except that ``excluded`` without ``excluded_from`` applies to every label."""
    fields = {name: value for name, value in row.items() if name != "id"}
    if "kind" in fields:
        fields["kind_declared"] = True
    if "excluded" in fields:
        fields.setdefault("excluded_from", None)
    elif fields.get("excluded_from") is not None:
        fields["excluded"] = True
    new = old._replace(**fields, is_absent=False)
    if new.excluded_from is not None and (new.kind == "model" or not new.excluded):
        raise InvalidInputError(
            "'excluded_from' applies only to an excluded human.", pointer=f"{pointer}/excluded_from"
        )
    return new if new.excluded else new._replace(reason=None)


def list_annotators(projection: Projection, page: Page) -> Listing[RegisteredAnnotator]:
    order = sorted(projection.list_annotator_codes(), key=projection.annotators.__getitem__)
    merged_ids = defaultdict(list)
    for code, target in enumerate(projection.merged_codes.tolist()):
        if code != target:
            merged_ids[target].append(projection.annotators[code])
    results: list[RegisteredAnnotator] = []
    for code in order[page.window]:
        details = projection.annotator_details[code]
        results.append(
            {
                "id": projection.annotators[code],
                "kind": details.kind,
                "excluded": details.excluded,
                "excluded_from": None
                if details.excluded_from is None
                else timestamps.format_iso(details.excluded_from),
                "reason": details.reason,
                "merged_ids": sorted(merged_ids[code]),
                "team": details.team,
                "name": details.name,
            }
        )
    return page.wrap_results(results, len(order))
