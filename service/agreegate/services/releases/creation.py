"""Creates a release: copies its data at one position, writes its files with no lock held, then stores them."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from time import sleep
from typing import cast

import orjson
from sqlalchemy import select

from agreegate.analysis.gate.accepted_model import find_accepted_versions
from agreegate.analysis.gate.conditions import PASS
from agreegate.analysis.gate.policy import DEFAULT_POLICY, Policy
from agreegate.analysis.gate.scope import ResolvedScope, Scope
from agreegate.analysis.releases.bundle import CSV, FORMAT, JSONL, POLICY
from agreegate.analysis.releases.disclosure import compute_exclusion_effects
from agreegate.analysis.releases.evidence import Evidence
from agreegate.analysis.releases.final_labels import COLUMNS, FinalLabels
from agreegate.analysis.releases.pseudonyms import build_pseudonymizer, rename_annotators
from agreegate.analysis.releases.results import BlockedRelease, ReleaseFile, ReleaseRecord
from agreegate.core import exports, timestamps
from agreegate.core.errors import ConflictError
from agreegate.core.pagination import Json
from agreegate.services.connectors.delivery_queue import apply_queued_deliveries
from agreegate.services.connectors.feeds import IN_FLIGHT_TIMEOUT, has_deliveries_in_flight
from agreegate.services.connectors.held_labels import count_settlements
from agreegate.services.connectors.settings import list_unmeasured_controls, read_last_sync_time
from agreegate.services.policies import find_policy, list_policy_versions, run_gate
from agreegate.services.projects.guidelines import describe_question
from agreegate.services.releases import repository
from agreegate.services.releases.corrections import list_corrections
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import plans

_MAX_ATTEMPT_CHECKS = 20
_POLL_INTERVAL = timestamps.SECOND // 10


def make_release(
    store: ProjectStore,
    slug: str,
    name: str,
    policy: str = DEFAULT_POLICY,
    scope: Scope | None = None,
    data_version: str | None = None,
    seed: int | None = None,
    idempotent: bool = False,
) -> ReleaseRecord:
    """Return the new release. If the gate blocks it, record the attempt and raise ConflictError with the gate's result.

    An existing ``name`` raises ConflictError. With ``idempotent`` the content is built and compared first, and the
    error is a DuplicateReleaseError if it is identical.
    """
    with store.admit_project_job(slug):
        _wait_for_deliveries(store, slug)
        _create_release(store, slug, name, policy, scope or Scope(), data_version, seed, idempotent)
    return repository.get_release(store, slug, name)


def _create_release(
    store: ProjectStore,
    slug: str,
    name: str,
    policy: str,
    scope: Scope,
    data_version: str | None,
    seed: int | None,
    idempotent: bool,
) -> None:
    with store.database.open_connection() as db:
        last_sync_at = read_last_sync_time(db, slug)
    with store.get_snapshot(slug) as project:
        if not idempotent:
            repository.check_name_is_free(project.db, project.id, name)
        selected_policy = find_policy(project, policy)
        result = run_gate(project, selected_policy, scope)
        record: Json = {"name": name, "created_at": timestamps.format_iso(timestamps.get_now()), **result}
        record["policy_settings"] = selected_policy.to_document()
        pseudonymize = build_pseudonymizer(project.projection.annotators)
        record = rename_annotators(record, pseudonymize)
        if result["verdict"] == PASS:
            model_versions = find_accepted_versions(project.projection, selected_policy.accept_model)
            resolved_scope = ResolvedScope(project.projection, scope, model_versions)
            labels, evidence = FinalLabels(resolved_scope, selected_policy), Evidence(resolved_scope)
            texts = _read_span_texts(project, resolved_scope)
            attempts, attempt_count = repository.list_earlier_attempts(project)
            record |= rename_annotators(_build_disclosure(project, resolved_scope, selected_policy), pseudonymize)
            coverage = rename_annotators({"coverage": labels.coverage}, pseudonymize)
        else:
            repository.check_name_is_free(project.db, project.id, name)
    if result["verdict"] != PASS:
        repository.save_attempt(store, slug, project.id, _build_attempt(record))
        raise ConflictError(t"The gate's verdict is {result['verdict']!r}, so {name!r} was not released.", **result)

    contents = {
        CSV: exports.stream_csv(COLUMNS, labels.iter_rows()),
        JSONL: exports.stream_jsonl(COLUMNS, labels.iter_rows()),
        POLICY: [orjson.dumps(record["policy_settings"], option=orjson.OPT_INDENT_2)],
    } | evidence.stream_files()
    compressed = {file: _compress_file(content) for file, content in contents.items()}
    files = {file: metadata for file, (_, metadata) in compressed.items()}
    record |= {
        "last_sync_at": last_sync_at,
        "sha256": files[CSV]["sha256"],
        "data_version": data_version,
        "seed": seed,
        "rows": len(labels),
        **coverage,
        "annotators": evidence.list_annotators(),
        "blocked_attempts": attempts,
        "blocked_attempts_total": attempt_count,
        "files": files,
    }
    chunks_by_file = {file: chunks for file, (chunks, _) in compressed.items()}
    chunks_by_file[repository.TEXTS] = _compress_file(exports.stream_jsonl(("item", "text"), texts))[0]
    repository.save_release(store, slug, project.id, record, chunks_by_file)


def _wait_for_deliveries(store: ProjectStore, slug: str) -> None:
    """Wait until the deliveries now in flight have arrived or count as lost, since a release cannot be undone."""
    for _ in range(IN_FLIGHT_TIMEOUT // _POLL_INTERVAL):
        apply_queued_deliveries(store, slug)
        with store.get_snapshot(slug) as project:
            if not has_deliveries_in_flight(project):
                return
        sleep(_POLL_INTERVAL / timestamps.SECOND)


def _read_span_texts(project: ProjectSnapshot, scope: ResolvedScope) -> list[tuple[str, str]]:
    """Return the id and text of each item with released spans. An item's text can be replaced after the release."""
    label_sets = (labels for labels in scope.question_label_sets if labels.question.label_type.has_text_offsets)
    items = {
        item
        for labels in label_sets
        for item in (
            *scope.get_final_mask(labels).nonzero()[0].tolist(),
            *scope.get_accepted_labels(labels).items.tolist(),
        )
    }
    return [(project.projection.items[item], text) for item, text in project.get_texts(sorted(items)).items()]


def _build_disclosure(project: ProjectSnapshot, scope: ResolvedScope, policy: Policy) -> Json:
    """Return the record's fields that describe the project, with annotator ids."""
    guidelines = [
        {"version": row.version, "position": row.position, "questions": list(map(describe_question, row.questions))}
        for row in project.projection.guidelines
    ]
    blocked_at = repository.get_first_attempt_position(project)
    policies = [] if blocked_at is None else list_policy_versions(project)
    accepted_model = {}
    if scope.model_versions:
        get_id = project.projection.annotators.__getitem__
        accepted_model["accepted_model"] = {
            key: list(map(get_id, codes)) for key, codes in vars(scope.model_versions).items()
        }
    return {
        **accepted_model,
        "format": FORMAT,
        "project": project.slug,
        "code_version": version("agreegate"),
        "guidelines": guidelines,
        "sampling_plans": _list_sampling_plans(project),
        "held_settled": count_settlements(project),
        "policy_changes": [row.to_document() for row in policies if (row.position or 0) > (blocked_at or 0)],
        "waivers": policy.to_document()["waivers"],
        "corrections": list_corrections(project),
        "partly_excluded": [
            project.projection.annotators[code] for code in project.projection.is_partly_excluded.nonzero()[0].tolist()
        ],
        "exclusion_effects": compute_exclusion_effects(scope, policy),
        "unmeasured_controls": list_unmeasured_controls(
            project, {labels.question.name for labels in scope.question_label_sets}
        ),
    }


def _list_sampling_plans(project: ProjectSnapshot) -> list[Json]:
    query = select(plans.c.id, plans.c.guideline_id, plans.c.request).order_by(plans.c.id)
    query = query.where(plans.c.project_id == project.id, plans.c.position <= project.projection.position)
    return [
        {"id": id, "guideline": project.projection.guidelines[guideline_index].version, "seed": request["seed"]}
        for id, guideline_index, request in project.db.execute(query)
    ]


def _build_attempt(record: Json) -> BlockedRelease:
    blockers = [check for check in record["checks"] if check["blocking"] and check["verdict"] != PASS]
    fields = ("name", "created_at", "verdict", "position", "scope", "policy", "policy_settings")
    return cast(BlockedRelease, {field: record[field] for field in fields} | {"checks": blockers[:_MAX_ATTEMPT_CHECKS]})


def _compress_file(content: Iterable[bytes]) -> tuple[list[bytes], ReleaseFile]:
    digest, size, chunks = hashlib.sha256(), 0, []
    for chunk in content:
        digest.update(chunk)
        size += len(chunk)
        chunks.append(repository.compress_chunk(chunk))
    return chunks, {"sha256": digest.hexdigest(), "bytes": size, "pieces": len(chunks)}
