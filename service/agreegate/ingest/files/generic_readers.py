"""Readers of the formats that belong to no tool, whose layout has to be detected."""

from abc import abstractmethod
from collections.abc import Iterable

from agreegate.ingest.files.base import FileReader, InputFile
from agreegate.ingest.files.layout_detection import Layout, detect_layout, select_label_sheets
from agreegate.ingest.files.table import Table


class _GenericReader(FileReader):
    def accepts_file(self, file: InputFile) -> bool:
        """Ignore ``options.format``: this is also the fallback for a file that the requested format cannot read."""
        return self.detect_format(file)

    def detect_format(self, file: InputFile) -> bool:
        return True

    def read_file(self, file: InputFile) -> Iterable[Layout]:
        tables = self._read_tables(file)
        if file.catalog is not None:
            file.catalog.add_tables(tables)
        layouts = self._detect_layouts(file, tables)
        if file.catalog is not None:
            file.catalog.add_layouts(tables, layouts)
        return layouts

    @abstractmethod
    def _read_tables(self, file: InputFile) -> list[Table]: ...

    def _detect_layouts(self, file: InputFile, tables: list[Table]) -> list[Layout]:
        (table,) = tables
        table.owner = file.owner
        return [detect_layout(table, self.options, file.is_only_file)]


class JsonReader(_GenericReader):
    def detect_format(self, file: InputFile) -> bool:
        return bool(file.records.rows)

    def _read_tables(self, file: InputFile) -> list[Table]:
        return [file.records.to_table()]


class WorkbookReader(_GenericReader):
    def _read_tables(self, file: InputFile) -> list[Table]:
        return file.worksheets

    def _detect_layouts(self, file: InputFile, tables: list[Table]) -> list[Layout]:
        return select_label_sheets(tables, file.owner, self.options, file.is_only_file, file.notes)


class ParquetReader(_GenericReader):
    def _read_tables(self, file: InputFile) -> list[Table]:
        from agreegate.ingest.files import parquet  # imports Arrow

        return [parquet.read_table(file.origin, file.content)]


class DelimitedReader(_GenericReader):
    def _read_tables(self, file: InputFile) -> list[Table]:
        table, file.content = file.table, b""  # frees the text before its cells are decoded
        return [table]
