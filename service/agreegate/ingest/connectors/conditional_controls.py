"""Detects a multiple-choice control that an export's unknown labeling configuration seems to hide."""

from collections import Counter
from collections.abc import Collection

from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.ingest.connectors.events import EventBatch

_MIN_ANNOTATIONS = 20


def reject_conditional_controls(batches: list[EventBatch], control_names: Collection[str], advice: Message) -> None:
    """Raise InvalidInputError if one of ``control_names`` is usually ticked, but never beside some other choice.

    Counting those annotations as the empty set would overstate agreement, and omitting them would be a guess.
    """
    exports = [batch for batch in batches if batch.visibility is None and batch.unticked_is_empty]
    tasks = (task for batch in exports if control_names and not batch.is_webhook for task in batch.tasks)
    ticked_beside: dict[str, set[tuple[str, str]]] = {control: set() for control in control_names}
    totals, ticked_counts, row_count = Counter[tuple[str, str]](), Counter[str](), 0
    for row in (annotation.answers for task in tasks for annotation in task.annotations if not annotation.skipped):
        choices = [(name, value[0]) for name, value in row.items() if isinstance(value, list) and len(value) == 1]
        totals.update(choices)
        row_count += 1
        for control in filter(row.get, control_names):
            ticked_counts[control] += 1
            ticked_beside[control].update(choices)
    for control in control_names:
        for name in dict.fromkeys(name for name, _ in totals if name not in control_names):
            silent = [
                (count, value)
                for (key, value), count in totals.items()
                if key == name and (key, value) not in ticked_beside[control]
            ]
            silent_count = sum(count for count, _ in silent)
            if silent_count >= _MIN_ANNOTATIONS and 2 * ticked_counts[control] >= max(
                row_count - silent_count, _MIN_ANNOTATIONS
            ):
                value = max(silent, key=lambda entry: entry[0])[1]
                raise InvalidInputError(
                    t"{control!r} is never ticked where {name!r} is {value!r}, so it may have been hidden there. "
                    t"The export does not say. {advice}"
                )
