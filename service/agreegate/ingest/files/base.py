"""The interface that the reader of each file format implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from agreegate.ingest.connectors.events import EventBatch
from agreegate.ingest.files.column_catalog import ColumnCatalog
from agreegate.ingest.files.layout_detection import Layout
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.records import Records, read_records
from agreegate.ingest.files.registry import Syntax
from agreegate.ingest.files.table import Table


@dataclass
class InputFile:
    """One unpacked file. ``records`` requires the syntax JSON, and ``table`` the syntax TABLE."""

    origin: str  # the file name, for messages
    owner: str  # the annotator that the file name implies, or ""
    content: bytes  # UTF-8, unless it is a workbook
    syntax: Syntax
    options: ReadOptions
    is_only_file: bool
    notes: list[str]
    worksheets: list[Table]
    catalog: ColumnCatalog | None = None

    @cached_property
    def records(self) -> Records:
        return read_records(self.origin, self.content)

    @cached_property
    def table(self) -> Table:
        if self.worksheets:
            return self.worksheets[0]
        from agreegate.ingest.files import delimited  # imports Arrow

        return delimited.read_table(self.origin, self.content, self.options)


class FileReader(ABC):
    """Reads one format. One instance receives all of an import's files in that format."""

    def __init__(self, format_name: str, options: ReadOptions) -> None:
        self.format_name, self.options = format_name, options

    def accepts_file(self, file: InputFile) -> bool:
        """Return whether ``options.format`` names this format, or is None and the format is detected."""
        return self.options.format == self.format_name if self.options.format else self.detect_format(file)

    @abstractmethod
    def detect_format(self, file: InputFile) -> bool:
        """Return whether the content of ``file`` identifies this format."""

    @abstractmethod
    def read_file(self, file: InputFile) -> Iterable[Layout]:
        """Return the tables of labels in ``file``. A generator resumes after each table has been validated."""

    def read_stream(self, origin: str, owner: str, stream: IO[bytes]) -> bool:
        """Read a JSON array one element at a time, or return False to have the file read whole."""
        return False

    def read_deferred_files(self) -> Iterable[Layout]:
        """Return the tables that ``read_file`` held back. Called once, after the import's last file."""
        return ()

    def collect_events(self, *, has_rows: bool, has_other_formats: bool) -> list[EventBatch]:
        """Return the events for the tool's history. Called once, after the import's last file.

        ``has_rows`` is true if any file of the import, in any format, produced a non-empty table.
        """
        return []
