"""Detects a file whose texts differ from those stored for the same items. The usual cause is the wrong file."""

from agreegate.core.errors import ConflictError, format_names
from agreegate.ingest.files.joining import is_same_text
from agreegate.storage.project_access import ProjectSnapshot


def find_text_conflicts(project: ProjectSnapshot, texts: dict[int, str]) -> list[int]:
    """Return the items in ``texts`` that are stored with a different text."""
    stored = project.get_texts([item for item in texts if item < len(project.projection.items)])
    return sorted(item for item, text in stored.items() if not is_same_text(texts[item], text))


def reject_text_conflicts(project: ProjectSnapshot, items: list[int]) -> None:
    if items:
        ids = format_names((project.projection.items[item] for item in items), 5)
        raise ConflictError(
            t"The project has another text for these ids, so nothing was stored: {ids}. "
            t"Check that this is the right file. To overwrite the texts, use `replace_text=true`."
        )
