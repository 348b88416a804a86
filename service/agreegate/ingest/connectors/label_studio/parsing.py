"""Label Studio's webhook bodies and JSON exports. Only the fields named here are kept: bodies also hold its secrets."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from agreegate.core import timestamps
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.core.text import as_name
from agreegate.ingest.connectors.added_controls import ControlUsage
from agreegate.ingest.connectors.events import Annotation, EventBatch, Task, expect_shape
from agreegate.ingest.connectors.label_studio.config import read_controls, read_visibility
from agreegate.ingest.connectors.label_studio.connector import PLAN_KEY, TOOL
from agreegate.ingest.connectors.label_studio.inference import ControlCollector
from agreegate.ingest.connectors.label_studio.regions import REGION_KEYS, RELATIONS, convert_results, format_choice
from agreegate.ingest.connectors.task_spool import TaskSpool

_EXPORT = Message("a Label Studio export")


def parse_webhook(body: Any) -> EventBatch:
    with expect_shape(Message("a Label Studio webhook")):
        action, project = body["action"], body.get("project") or {}
        source = as_name(project.get("id", "?"))
        total = project.get("total_annotations_number")
        fields: dict[str, Any] = {
            "source": source,
            "total": total if type(total) is int and 0 <= total < 2**31 else None,
        }
        if action in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED") and "annotation" in body:
            collector = ControlCollector()
            fields["tasks"] = _parse_webhook_tasks(body, source, collector)
            fields["inferred_controls"] = collector.controls
        elif action == "ANNOTATIONS_DELETED" and "annotations" in body:
            fields["deleted_annotations"] = [as_name(row["id"]) for row in body["annotations"]]
        elif action in ("TASKS_DELETED", "TASKS_CREATED") and "tasks" in body:
            fields[f"{action.removeprefix('TASKS_').lower()}_tasks"] = [as_name(row["id"]) for row in body["tasks"]]
        else:
            fields["lacks_payload"] = action.startswith("ANNOTATION") or action == "TASKS_DELETED"
        if isinstance(config := project.get("label_config"), str):
            with suppress(InvalidInputError):  # the tool never resends, so the stored configuration applies instead
                fields |= {"visibility": read_visibility(config), "controls": read_controls(config)}
        return EventBatch(TOOL, unticked_is_empty=True, is_webhook=True, **fields)


def redact_webhook(body: dict[str, Any]) -> dict[str, Any]:
    """Keep only the fields of `project` that ``parse_webhook`` reads. The others include a token and a password."""
    project = body.get("project") or {}
    names = project.keys() & {"id", "total_annotations_number", "label_config"}
    return body | {"project": {name: project[name] for name in names}}


def parse_export(tasks: Iterable[Any], source: str | None = None) -> EventBatch:
    """Consume ``tasks`` one at a time. If ``source`` is given, each must belong to that project."""
    collector, usage = ControlCollector(), ControlUsage()
    spool = TaskSpool(usage.add_task(_parse_exported_task(task, collector, source)) for task in tasks)
    return EventBatch(
        TOOL,
        spool,
        source=source or "",
        unticked_is_empty=True,
        inferred_controls=collector.controls,
        added_controls=usage.find_added_controls(),
        control_names=list(usage.control_names),
    )


def _parse_webhook_tasks(body: dict[str, Any], source: str, collector: ControlCollector) -> list[Task]:
    # The bulk event puts lists under the same singular keys.
    annotations, tasks = (
        entry if isinstance(entry, list) else [entry] for entry in (body["annotation"], body.get("task") or [])
    )
    tasks_by_id = {as_name(task["id"]): task for task in tasks}
    by_task = defaultdict(list)
    for annotation in annotations:
        task_id = as_name(annotation["task"])
        by_task[task_id].append(_parse_annotation(annotation, tasks_by_id.get(task_id, {}), collector))
    return [_build_task(id, tasks_by_id.get(id, {}), parsed, source) for id, parsed in by_task.items()]


def _parse_exported_task(task: dict[str, Any], collector: ControlCollector, expected_source: str | None) -> Task:
    with expect_shape(_EXPORT, line=1):
        if "annotations" not in task:
            raise InvalidInputError(
                "This looks like Label Studio's JSON_MIN export, which hides skips and ground truth. Export JSON.",
                line=1,
            )
        annotations = [_parse_annotation(payload, task, collector) for payload in task["annotations"]]
        last_save_time = max((annotation.updated_at for annotation in annotations), default=None)
        complete_at = timestamps.parse_iso(task["updated_at"]) if task.get("updated_at") else last_save_time
        source = as_name(task.get("project") or "?")
        if expected_source not in (None, source):
            detail = t"The export has tasks from a project other than {expected_source}."
            raise InvalidInputError(detail, parameter="project")
        return _build_task(as_name(task["id"]), task, annotations, source, complete_at)


def _build_task(
    id: str, task: dict[str, Any], annotations: list[Annotation], source: str, complete_at: int | None = None
) -> Task:
    created_at = timestamps.parse_iso(task["created_at"]) if task.get("created_at") else None
    data = task["data"] if isinstance(task.get("data"), dict) else None
    is_planned = data is not None and _has_plan_marker(data, task.get("meta"))
    return Task(id, annotations, source, data, created_at, complete_at, is_planned=is_planned)


def _has_plan_marker(data: dict[str, Any], meta: Any) -> bool:
    """The tasks that version 0.1.0 exported are marked only in ``meta``."""
    return PLAN_KEY in data or (isinstance(meta, dict) and meta.keys() >= {"plan", "annotators"})


def _parse_annotation(payload: dict[str, Any], task: dict[str, Any], collector: ControlCollector) -> Annotation:
    answers: dict[str, Any] = {}
    other_results: dict[str, list[dict[str, Any]]] = {}
    data = task["data"] if isinstance(task.get("data"), dict) else {}
    for result in payload.get("result") or ():
        if not isinstance(result, dict) or not result.get("from_name"):
            if isinstance(result, dict) and result.get("type") == "relation":
                other_results[RELATIONS] = [result]
            continue
        control, value = as_name(result["from_name"]), _parse_value(result.get("value"))
        if value is None:
            other_results.setdefault(control, []).append(result)
            collector.add_result(control, result, data)
        elif answers.setdefault(control, value) != value:
            answers[control] = {"conflicting": [answers[control], value]}  # fits no question, so it is held
    id = as_name(payload["id"])
    uid = as_name(payload.get("unique_id") or f"{id} {payload['created_at']}")
    author, editor = _parse_user_id(payload["completed_by"]) or "unknown", _parse_user_id(payload.get("updated_by"))
    created = timestamps.parse_iso(payload["created_at"])
    updated = timestamps.parse_iso(payload["updated_at"]) if payload.get("updated_at") else created
    skipped, is_gold = bool(payload.get("was_cancelled")), bool(payload.get("ground_truth"))
    assisted = payload.get("parent_prediction") is not None
    structured = convert_results(other_results, data) if other_results else {}
    return Annotation(
        id, uid, author, editor, created, updated, answers, tuple(structured), skipped, is_gold, assisted, structured
    )


def _parse_value(value: Any) -> Any:
    """Return a result's label value, or None if it is not about the whole task, such as a span or a region."""
    if not isinstance(value, dict) or not REGION_KEYS.isdisjoint(value):
        return None
    paths = value["choices"] if "choices" in value else value.get("taxonomy")
    if isinstance(paths, list):
        return sorted(map(format_choice, paths))
    for kind in ("choices", "rating", "number", "selected"):
        if kind in value:
            return value[kind]
    return None


def _parse_user_id(user: Any) -> str | None:
    # Some exports expand a user into an object.
    return None if user is None else as_name(user["id"] if isinstance(user, dict) else user)
