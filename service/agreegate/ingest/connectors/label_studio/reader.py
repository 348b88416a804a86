"""Reads export files. Those of separate Label Studio instances have colliding user ids and annotation ids."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from json import JSONDecodeError
from typing import IO, Any, NamedTuple

from agreegate.core.errors import InvalidInputError, TooLargeError
from agreegate.core.json_input import iterate_json_array
from agreegate.ingest.connectors.added_controls import ControlUsage
from agreegate.ingest.connectors.events import EventBatch, Task
from agreegate.ingest.files.base import FileReader, InputFile
from agreegate.ingest.files.layout_detection import Layout
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.records import describe_json_error
from agreegate.ingest.files.registry import Syntax
from agreegate.ingest.files.table import raise_invalid_input

_TASK_KEYS = {"data", "annotations"}
_FLAT_EXPORT_KEYS = {"annotation_id", "annotator", "lead_time"}


class _Export(NamedTuple):
    origin: str
    owner: str  # the annotator that the file name implies
    batch: EventBatch


class LabelStudioReader(FileReader):
    def __init__(self, format_name: str, options: ReadOptions) -> None:
        super().__init__(format_name, options)
        self._exports: list[_Export] = []

    def accepts_file(self, file: InputFile) -> bool:
        """The CSV export is rejected under any other ``format`` too, unless ``columns`` says how to read it."""
        is_unmapped_table = Syntax.TABLE in file.syntax and not self.options.columns
        return super().accepts_file(file) or (is_unmapped_table and self.detect_format(file))

    def detect_format(self, file: InputFile) -> bool:
        if Syntax.TABLE in file.syntax:
            return _FLAT_EXPORT_KEYS.issubset(file.table.header)
        keys = file.records.list_keys()
        return keys >= _TASK_KEYS or keys >= _FLAT_EXPORT_KEYS

    def read_file(self, file: InputFile) -> Iterable[Layout]:
        if Syntax.TABLE in file.syntax:
            file.table.raise_invalid_input(
                "Label Studio's CSV export hides skips and ground truth. "
                "Export as JSON, or use `format=csv`, `column=item:id` and `column=label:HEADER`."
            )
        self._add_export(file.origin, file.owner, file.records.rows)
        return []

    def read_stream(self, origin: str, owner: str, stream: IO[bytes]) -> bool:
        tasks = iterate_json_array(stream)
        try:
            first_task = next(tasks, None)
        except ValueError, TooLargeError:
            return False
        if not (isinstance(first_task, dict) and first_task.keys() >= _TASK_KEYS):
            return False
        try:
            self._add_export(origin, owner, chain([first_task], tasks))
        except UnicodeDecodeError:
            return False
        except JSONDecodeError as error:
            raise_invalid_input(origin, describe_json_error(error), error.lineno)
        return True

    def _add_export(self, origin: str, owner: str, tasks: Iterable[Any]) -> None:
        from agreegate.ingest.connectors.label_studio.config import read_controls, read_visibility
        from agreegate.ingest.connectors.label_studio.parsing import parse_export

        batch = parse_export(tasks)
        if (config := self.options.label_config) is not None:
            batch = replace(batch, visibility=read_visibility(config), controls=read_controls(config))
        self._exports.append(_Export(origin, owner, batch))

    def collect_events(self, *, has_rows: bool, has_other_formats: bool) -> list[EventBatch]:
        event_batches = _combine_exports(self._exports, self.options)
        if has_rows:
            raise InvalidInputError(
                "A Label Studio export also repairs edits and deletions. Import it apart from other files."
            )
        if not any(batch.inferred_controls or batch.controls for batch in event_batches):
            return event_batches
        from agreegate.ingest.connectors.label_studio.config import read_config
        from agreegate.ingest.connectors.label_studio.inference import infer_questions

        declared = [] if self.options.label_config is None else read_config(self.options.label_config)[0]
        questions = infer_questions(event_batches, declared, self.options.question)
        # A file whose annotations have no regions does not name their control.
        controls = {name: row for export in self._exports for name, row in export.batch.inferred_controls.items()}
        return [
            replace(batch, questions=questions, inferred_controls=controls | batch.inferred_controls)
            for batch in event_batches
        ]


def _combine_exports(exports: list[_Export], options: ReadOptions) -> list[EventBatch]:
    """Return the batches to record. Raise InvalidInputError if one file's labels would replace another's."""
    if options.annotator_per_file:
        return [_merge_by_owner(exports, options)] if exports else []
    first_exports: dict[tuple[str, str], tuple[str, set[str]]] = {}
    for origin, _, batch in exports if len(exports) > 1 else ():
        uids = {annotation.uid for task in batch.tasks for annotation in task.annotations}
        for task in batch.tasks:
            for annotation in task.annotations:
                for task_key in (task.id, repr(task.data or task.id)):
                    other_origin, other_uids = first_exports.setdefault((task_key, annotation.author), (origin, uids))
                    # Two exports of one instance have annotations in common.
                    if other_uids is not uids and other_uids.isdisjoint(uids):
                        raise InvalidInputError(
                            t"{other_origin!r} and {origin!r} hold different annotations by user {annotation.author} "
                            t"on the same tasks, as separate Label Studio instances do. "
                            t"If each file is one person's, use `annotator_per_file=true`."
                        )
    return [export.batch for export in exports]


def _merge_by_owner(exports: list[_Export], options: ReadOptions) -> EventBatch:
    tasks: dict[str, Task] = {}
    for origin, owner, batch in exports:
        authors = {annotation.author for task in batch.tasks for annotation in task.annotations}
        if len(authors) > 1 or not owner:
            raise InvalidInputError(
                t"`annotator_per_file=true` needs named files with one user each, unlike {origin!r}."
            )
        for task in batch.tasks:
            task_id = f"{owner}/{task.id}" if options.columns.get("item") else task.id
            merged = tasks.setdefault(task_id, replace(task, id=task_id, annotations=[], complete_at=None))
            if merged.data != task.data:
                raise InvalidInputError(
                    t"Task {task.id} has other data in {origin!r}. Join by a field with `column=item:FIELD`."
                )
            merged.annotations += [
                replace(source, id=f"{owner}/{source.id}", uid=f"{owner}/{source.uid}", author=owner, editor=None)
                for source in task.annotations
            ]
    usage = ControlUsage()
    merged_tasks = list(map(usage.add_task, tasks.values()))
    added, names = usage.find_added_controls(), list(usage.control_names)
    return replace(exports[0].batch, tasks=merged_tasks, added_controls=added, control_names=names)
