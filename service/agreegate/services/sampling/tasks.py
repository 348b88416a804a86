"""A plan's items, for labeling in a spreadsheet or in a labeling tool."""

from collections.abc import Iterator
from itertools import chain, repeat

import orjson

from agreegate.analysis.sampling.draw import DrawnItems
from agreegate.core import exports
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.pagination import Listing, Page
from agreegate.domain.selection import get_annotator_codes
from agreegate.ingest.connectors.base import Connector
from agreegate.ingest.connectors.registry import TASK_FORMATS
from agreegate.services.exporting import stream_export
from agreegate.services.items import describe_items
from agreegate.services.sampling.plans import get_plan_guideline_index, read_plan_items
from agreegate.services.sampling.results import PlannedItem
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore

MEDIA_TYPES = exports.MEDIA_TYPES | dict.fromkeys(TASK_FORMATS, "application/json")

_CHUNK_SIZE = 5_000


def list_tasks(project: ProjectSnapshot, id: int, annotator: str | None, page: Page) -> Listing[PlannedItem]:
    get_plan_guideline_index(project, id)  # raises NotFoundError for an unknown id
    drawn = _select_items(project, id, annotator)
    return page.wrap_results(_build_tasks(project, drawn, page.window), len(drawn.item))


def export_tasks(store: ProjectStore, slug: str, id: int, format: str, annotator: str | None = None) -> Iterator[bytes]:
    """Return a labeling tool's tasks, or a table with a row per assigned label, which imports once filled in."""
    with store.get_snapshot(slug) as project:
        annotator = annotator and project.projection.resolve_merged_id(annotator)
        guideline = project.projection.guidelines[get_plan_guideline_index(project, id)]
        drawn, keys = _select_items(project, id, annotator), project.projection.stratum_keys

    def iter_chunks() -> Iterator[list[PlannedItem]]:
        for start in range(0, len(drawn.item), _CHUNK_SIZE):
            with store.get_snapshot(slug) as project:  # per chunk, so that a slow download blocks no write
                tasks = _build_tasks(project, drawn, slice(start, start + _CHUNK_SIZE))
            yield tasks

    if connector := TASK_FORMATS.get(format):
        return _encode_tool_tasks(connector, iter_chunks(), id)
    label_columns = [question.name for question in guideline.questions] if len(guideline.questions) > 1 else ["label"]
    strata = [f"stratum:{key}" for key in keys]
    columns = ("item", "text", "annotator", *label_columns, "guideline", "sample", "group", *strata)
    default_cells = (*[None] * len(label_columns), guideline.version)
    rows = (
        (
            task["item"],
            task["text"],
            assignee,
            *default_cells,
            task["sample"],
            task["group"],
            *map(task["strata"].get, keys),
        )
        for task in chain.from_iterable(iter_chunks())
        for assignee in task["annotators"] or repeat(None, 1 if task["labelled_by"] else 2)
        if annotator in (None, assignee)
    )
    return stream_export(store, slug, format, columns, rows)


def _select_items(project: ProjectSnapshot, id: int, annotator: str | None) -> DrawnItems:
    drawn = read_plan_items(project, id)
    if annotator is None:
        return drawn
    (code,) = get_annotator_codes(project.projection, (project.projection.resolve_merged_id(annotator),))
    is_assigned = ((drawn.first_annotator == code) & ~drawn.is_started) | (drawn.second_annotator == code)
    return DrawnItems(*(column[is_assigned] for column in drawn))


def _build_tasks(project: ProjectSnapshot, drawn: DrawnItems, window: slice) -> list[PlannedItem]:
    names, tasks = project.projection.annotators, list[PlannedItem]()
    items, _, *columns = (column[window].tolist() for column in drawn)
    assignments = zip(*columns, strict=True)
    for document, (first, second, is_started) in zip(describe_items(project, items), assignments, strict=True):
        assignees = [names[code] for code in ([second] if is_started else [first, second]) if code != MISSING_CODE]
        tasks.append({**document, "annotators": assignees, "labelled_by": names[first] if is_started else None})
    return tasks


def _encode_tool_tasks(connector: Connector, chunks: Iterator[list[PlannedItem]], id: int) -> Iterator[bytes]:
    yield b"["
    for index, tasks in enumerate(chunks):
        lines = (orjson.dumps(connector.build_task(dict(task), id)) for task in tasks)
        yield (b",\n" if index else b"\n") + b",\n".join(lines)
    yield b"\n]\n"
