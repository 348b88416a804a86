"""What a project stores about each tool that feeds it."""

from sqlalchemy import Connection, bindparam, select

from agreegate.core import limits, timestamps
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.ingest.connectors.events import CONFIG_FIELDS, EventBatch, list_controls
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.connectors.settings import MAX_UNMEASURED_CONTROLS
from agreegate.storage import bulk
from agreegate.storage.operations import record_operation
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.tables import projects, tool_settings

_MAPPINGS_KEY = "label-mappings"  # instead of a tool's name, because mappings apply to every tool
CHECKPOINT_KEY = "sync-checkpoint"  # likewise; this row can have megabytes

_SETTINGS = (
    select(tool_settings.c.settings)
    .join(projects)
    .where(projects.c.slug == bindparam("slug"), tool_settings.c.tool == bindparam("tool"))
)
_ALL_SETTINGS = (
    select(tool_settings.c.tool, tool_settings.c.settings)
    .join(projects)
    .where(projects.c.slug == bindparam("slug"), tool_settings.c.tool != CHECKPOINT_KEY)
    .order_by(tool_settings.c.tool)
)


def load_settings(db: Connection, slug: str, tool: str) -> Json:
    return db.scalar(_SETTINGS, {"slug": slug, "tool": tool}) or {}


def load_mapping(project: ProjectSnapshot, tool: str) -> Mapping:
    return Mapping(**load_settings(project.db, project.slug, tool).get("mapping", {}))


def load_label_mappings(project: ProjectSnapshot) -> dict[str, Json]:
    mappings: dict[str, Json] = load_settings(project.db, project.slug, _MAPPINGS_KEY).get("questions", {})
    return mappings


def save_label_mappings(writer: ProjectWriter, mappings: dict[str, Json]) -> None:
    _update_settings(writer, _MAPPINGS_KEY, {"questions": mappings})


def describe_settings(project: ProjectSnapshot, tool: str) -> Json:
    settings = load_settings(project.db, project.slug, tool)
    for name in ("secret", "last_sync_at", "has_label_config", *CONFIG_FIELDS):  # write-only or derived
        settings.pop(name, None)
    return settings | {"mapping": vars(Mapping(**settings.get("mapping", {})))}


def save_settings(writer: ProjectWriter, tool: str, changes: Json) -> Json:
    """Apply ``changes`` to the stored settings. Other keys keep their values."""
    keys = {*writer.projection.stratum_keys, *changes.get("mapping", {}).get("strata", ())}
    if len(keys) > limits.STRATUM_KEYS:
        raise InvalidInputError(
            t"A project can have at most {limits.STRATUM_KEYS} stratum keys.", pointer="/mapping/strata"
        )
    _update_settings(writer, tool, CONNECTORS[tool].prepare_settings(changes))
    record_operation(writer.db, writer.id, "tool.update", {"tool": tool, "settings": sorted(changes)})
    return describe_settings(writer, tool)


def record_batch_settings(writer: ProjectWriter, batches: list[EventBatch]) -> None:
    """Store the answered controls that are no question, and the time of a sync. Neither takes a position."""
    tool, changes = batches[0].tool, dict[str, object]()
    stored = load_settings(writer.db, writer.slug, tool)
    # A webhook's configuration applies to later exports too, but never replaces one that an admin stored.
    for name in CONFIG_FIELDS:
        value = getattr(batches[0], name)
        if value is not None and value != stored.get(name) and not stored.keys() >= {"has_label_config", name}:
            changes[name] = value
    changes |= _merge_unmeasured(writer, stored, list_controls(batches))
    if any(batch.export_position is not None for batch in batches):
        changes["last_sync_at"] = writer.now
    if changes:
        _update_settings(writer, tool, changes)


def record_trace_sync(writer: ProjectWriter, tool: str, score_names: list[str]) -> None:
    """Store those of ``score_names`` that are no question, and the time of the sync."""
    changes = _merge_unmeasured(writer, load_settings(writer.db, writer.slug, tool), score_names)
    _update_settings(writer, tool, changes | {"last_sync_at": writer.now})


def _merge_unmeasured(writer: ProjectWriter, stored: Json, controls: list[str]) -> Json:
    """Return the change to the ``stored`` settings that adds those of ``controls`` that are no question."""
    questions = writer.projection.get_version_labels(writer.projection.get_guideline_index())
    known = stored.get("unmeasured_controls", [])
    merged = list(dict.fromkeys(known + [name for name in controls if name not in questions]))[:MAX_UNMEASURED_CONTROLS]
    return {} if merged == known else {"unmeasured_controls": merged}


def list_unmeasured_controls(project: ProjectSnapshot, measured_questions: set[str]) -> list[Json]:
    """Return the controls that a release of ``measured_questions`` omits."""
    return [
        {"tool": tool, "control": control}
        for tool, settings in project.db.execute(_ALL_SETTINGS, {"slug": project.slug}).all()
        for control in settings.get("unmeasured_controls", ())
        if control not in measured_questions
    ]


def read_last_sync_time(db: Connection, slug: str) -> str | None:
    """Return the time of the latest sync with any tool. It has no position, so read it before opening a snapshot."""
    rows = db.execute(_ALL_SETTINGS, {"slug": slug})
    sync_times = [settings["last_sync_at"] for _, settings in rows if "last_sync_at" in settings]
    return timestamps.format_iso(max(sync_times)) if sync_times else None


def _update_settings(writer: ProjectWriter, tool: str, changes: Json) -> None:
    settings = load_settings(writer.db, writer.slug, tool) | changes
    bulk.upsert_rows(writer.db, tool_settings, [{"project_id": writer.id, "tool": tool, "settings": settings}])
