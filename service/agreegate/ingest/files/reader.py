"""Unpacks an import's files, dispatches each to its format's reader, and joins the results into one batch."""

import gc
import io
import pkgutil
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, TooLargeError, format_names
from agreegate.core.json_input import has_array_prefix
from agreegate.core.messages import Message, join_messages
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.base import FileReader, InputFile
from agreegate.ingest.files.cell_parser import CellParser
from agreegate.ingest.files.checks import apply_annotator_options, check_batch
from agreegate.ingest.files.column_catalog import ColumnCatalog
from agreegate.ingest.files.dates import get_time_zone
from agreegate.ingest.files.decoding import convert_to_utf8
from agreegate.ingest.files.joining import collect_warnings, join_batches
from agreegate.ingest.files.layout_detection import Layout, detect_layout
from agreegate.ingest.files.options import FORMATS, ReadOptions, ReadResult, check_upload
from agreegate.ingest.files.registry import FILE_FORMATS, Syntax
from agreegate.ingest.files.repeats import merge_selected_categories
from agreegate.ingest.files.stratum_candidates import find_stratum_candidates
from agreegate.ingest.files.table import Table, check_size, raise_invalid_input
from agreegate.ingest.files.unpivot import to_batch

type FileContent = bytes | IO[bytes]  # a stream must be seekable

# A leading comment or code fence must not cause JSON to be parsed as CSV.
_JSON_PREFIX = re.compile(rb'\s*+(?:(?:#|//|```).*+\s*+){0,20}(?:\{\s*+["}]|\[\s*+[{\]])')
_XML_PREFIX = re.compile(rb"\s*+<(?:\?xml|!|annotations)")
ZIP_MAGIC, XLS_MAGIC, GZIP_MAGIC = (b"PK\3\4", b"PK\5\6"), b"\xd0\xcf\x11\xe0", b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"
# A tool uses these stems in every export; then the archive's name identifies the annotator.
_GENERIC_STEMS = ("annotations", "instances_default", "_annotations.coco")


@contextmanager
def disable_gc() -> Iterator[None]:
    """Parsing allocates millions of objects and no cycles; cycle collection would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@disable_gc()
def read_files(
    files: Sequence[tuple[str, FileContent]], options: ReadOptions, catalog: ColumnCatalog | None = None
) -> ReadResult:
    """Read ``files``, each a (name or "", content) pair. Raises InvalidInputError or TooLargeError.

    ``catalog`` receives the columns of every table that is not a tool's export.
    """
    check_upload(list_file_sizes(files), options.format)
    builder = _ResultBuilder(options, is_only_file=len(files) == 1, catalog=catalog)
    names = [name.encode(errors="replace").decode().replace("\0", "") for name, _ in files]
    for name, owner, (_, content) in zip(names, _infer_owners(names), files, strict=True):
        builder.add_file(name, owner, content)
    return builder.build_result()


def list_file_sizes(files: Sequence[tuple[str, FileContent]]) -> list[int]:
    return [_get_size(content) for _, content in files]


def read_table(table: Table, options: ReadOptions) -> ReadResult:
    """Read a table that is already in memory."""
    builder = _ResultBuilder(options, is_only_file=True)
    builder.add_layout(detect_layout(table, options))
    return builder.build_result()


def create_reader(format_name: str, options: ReadOptions) -> FileReader:
    reader_class: type[FileReader] = pkgutil.resolve_name(f"agreegate.ingest.{FILE_FORMATS[format_name].reader_path}")
    return reader_class(format_name, options)


def _get_size(content: FileContent) -> int:
    return len(content) if isinstance(content, bytes) else content.seek(0, io.SEEK_END)


def _infer_owners(names: list[str]) -> list[str]:
    """Return the annotator that each file name implies: its stem if that is unique, else its directory's name."""
    paths = [PurePosixPath(name.replace("\\", "/").removesuffix(".gz")) for name in names]
    stem_counts = Counter(path.stem for path in set(paths))
    return [path.stem if stem_counts[path.stem] == 1 else path.parent.name or path.stem for path in paths]


def _detect_syntax(text: bytes, format_name: str | None) -> Syntax:
    if format_name and FILE_FORMATS[format_name].forces_syntax:
        return FILE_FORMATS[format_name].syntaxes
    if not format_name and _XML_PREFIX.match(text):
        return Syntax.XML
    return Syntax.JSON if _JSON_PREFIX.match(text) else Syntax.TABLE


class _ResultBuilder:
    def __init__(self, options: ReadOptions, is_only_file: bool, catalog: ColumnCatalog | None = None) -> None:
        if options.format not in (None, *FORMATS):
            raise InvalidInputError(t"There is no format {options.format!r}; there are {format_names(FORMATS)}.")
        get_time_zone(options.timezone)
        self._options, self._is_only_file, self._result = options, is_only_file, ReadResult()
        self._catalog = catalog
        self._used_readers: dict[str, FileReader] = {}
        self._batches: list[Batch] = []
        self._origins: list[str] = []
        self._buffered_bytes = self._unpacked_bytes = self._row_count = 0

    def add_file(self, origin: str, owner: str, content: FileContent, is_archive_member: bool = False) -> None:
        if self._add_stream(origin, owner, io.BytesIO(content) if isinstance(content, bytes) else content):
            return
        if not is_archive_member:
            self._buffered_bytes += _get_size(content)
            check_upload([self._buffered_bytes])
        if not isinstance(content, bytes):
            content.seek(0)
            content = content.read()
        notes: list[str] = []
        if content.startswith(ZIP_MAGIC):
            self._add_archive(origin, owner, content, is_archive_member, notes)
        elif content.startswith(GZIP_MAGIC):
            from agreegate.ingest.files.archives import decompress_gzip

            text = decompress_gzip(origin, content, limits.UNPACKED_BYTES - self._unpacked_bytes)
            self._count_unpacked(limits.UNPACKED_BYTES + 1 if text is None else len(text))
            if not self._add_stream(origin, owner, io.BytesIO(text or b"")):
                self._read_file(self._decode_text(origin, owner, text or b"", notes))
        elif content.startswith(PARQUET_MAGIC) and content.endswith(PARQUET_MAGIC):
            self._add_binary(origin, owner, content, Syntax.PARQUET, notes)
        elif content.startswith(XLS_MAGIC):
            self._add_workbook(origin, owner, content, notes)
        else:
            file = self._decode_text(origin, owner, content, notes)
            del content  # so that the reader can free it once it is parsed
            self._read_file(file)
        self._add_notes(origin, notes)

    def add_layout(self, layout: Layout) -> None:
        batch, table = to_batch(layout), layout.table
        if merge_selected_categories(batch, self._options):
            table.notes.append(Message("Read the rows of one item and annotator as one multi-label answer."))
        self._add_notes(table.origin, table.notes)
        self._result.ignored_columns += table.ignored
        self._result.add_tool_questions(layout.options.tool_questions)
        if self._options.items_only:
            self._result.stratum_candidates += find_stratum_candidates(table, self._options)
        self._row_count += len(batch)
        check_size(self._row_count)
        if len(batch):
            self._batches.append(batch)
            self._origins.append(table.origin)

    def build_result(self) -> ReadResult:
        result, readers = self._result, self._used_readers
        for reader in readers.values():
            for layout in reader.read_deferred_files():
                self.add_layout(layout)
        options = replace(self._options, tool_questions=tuple(result.tool_questions.values()))
        for reader in readers.values():
            result.event_batches += reader.collect_events(
                has_rows=bool(self._batches), has_other_formats=len(readers) > 1
            )
        if self._batches:
            batch = result.batch = join_batches(self._batches, self._origins)
            batch.convert_value = CellParser(options.decimal, batch.label.values)
            apply_annotator_options(batch, options)
            result.notes += collect_warnings(batch) + ([] if options.items_only else check_batch(batch, options))
        elif not result.event_batches:
            no_items, no_labels = Message("There are no items to read."), Message("There are no labels to read.")
            detail = join_messages([no_items if options.items_only else no_labels, *result.notes[:5]])
            raise InvalidInputError(detail, line=1)
        if result.event_batches and options.models:
            tasks = (task for events in result.event_batches for task in events.tasks)
            authors = dict.fromkeys(annotation.author for task in tasks for annotation in task.annotations)
            kinds = options.resolve_annotator_kinds(list(authors))
            result.model_ids = [id for id, kind in kinds.items() if kind == "model"]
        result.format = ",".join(readers)
        result.ignored_columns = list(dict.fromkeys(result.ignored_columns))
        result.stratum_candidates = list(dict.fromkeys(result.stratum_candidates))
        result.notes = list(dict.fromkeys(result.notes))
        return result

    def _add_notes(self, origin: str, notes: list[str]) -> None:
        self._result.notes += [join_messages([origin, note], ": ") if origin else note for note in notes]

    def _count_unpacked(self, byte_count: int) -> None:
        self._unpacked_bytes += byte_count
        if self._unpacked_bytes > limits.UNPACKED_BYTES:
            limit = limits.UNPACKED_BYTES // limits.MIB
            raise TooLargeError(t"Archives and workbooks can unpack to at most {limit:,} MiB.")

    def _add_stream(self, origin: str, owner: str, stream: IO[bytes]) -> bool:
        """Offer a JSON array to the readers that need not hold it in memory. Return whether one has read it."""
        for name, file_format in FILE_FORMATS.items():
            is_permitted = self._options.format in (None, name) and self._options.encoding is None
            if file_format.is_streamed and is_permitted and has_array_prefix(stream):
                reader = self._used_readers.get(name) or create_reader(name, self._options)
                if reader.read_stream(origin, owner, stream):
                    self._used_readers[name] = reader
                    return True
        return False

    def _add_archive(self, origin: str, owner: str, content: bytes, is_nested: bool, notes: list[str]) -> None:
        from agreegate.ingest.files.archives import Archive

        archive = Archive(origin, content, reads_text_files=self._options.format == "conll")
        self._count_unpacked(archive.unpacked_bytes)
        if archive.is_workbook:
            self._add_workbook(origin, owner, content, notes)
            return
        if archive.manifest_name is not None:
            self._add_binary(origin, owner, content, Syntax.PROJECT_ARCHIVE, notes)
            return
        if is_nested:
            raise_invalid_input(origin, "An archive inside an archive is not read. Unpack it first.")
        members = archive.read_members(notes)
        self._is_only_file &= len(members) == 1
        for (name, member), member_owner in zip(members, _infer_owners([name for name, _ in members]), strict=True):
            member_owner = owner if member_owner in _GENERIC_STEMS else member_owner
            self.add_file(f"{origin}/{name}" if origin else name, member_owner, member, is_archive_member=True)

    def _add_binary(self, origin: str, owner: str, content: bytes, syntax: Syntax, notes: list[str]) -> None:
        self._read_file(InputFile(origin, owner, content, syntax, self._options, self._is_only_file, notes, []))

    def _add_workbook(self, origin: str, owner: str, content: bytes, notes: list[str]) -> None:
        from agreegate.ingest.files.workbook import read_sheets

        worksheets = read_sheets(origin, content, self._options, notes)
        syntax = Syntax.WORKBOOK | Syntax.TABLE if len(worksheets) == 1 else Syntax.WORKBOOK
        self._read_file(InputFile(origin, owner, content, syntax, self._options, self._is_only_file, notes, worksheets))

    def _decode_text(self, origin: str, owner: str, content: bytes, notes: list[str]) -> InputFile:
        options = self._options
        if options.format and FILE_FORMATS[options.format].syntaxes is Syntax.WORKBOOK:
            raise_invalid_input(origin, "This is not a workbook.")
        text, encoding = convert_to_utf8(origin, content, options.encoding)
        if encoding:
            notes.append(Message(t"Read as {encoding}. If names look wrong, give the right one with `encoding=NAME`."))
        if not text or text.isspace():
            raise_invalid_input(origin, "The file is empty.")
        syntax = _detect_syntax(text, options.format)
        return InputFile(origin, owner, text, syntax, options, self._is_only_file, notes, [])

    def _read_file(self, file: InputFile) -> None:
        """Pass ``file`` to the first reader that accepts it. None accepts an empty JSON list."""
        file.catalog = self._catalog
        for name, file_format in FILE_FORMATS.items():
            if file_format.syntaxes & file.syntax:
                reader = self._used_readers.get(name) or create_reader(name, self._options)
                if reader.accepts_file(file):
                    self._used_readers[name] = reader
                    for layout in reader.read_file(file):
                        self.add_layout(layout)
                    return
        if file.syntax is not Syntax.JSON:
            raise_invalid_input(file.origin, t"This file is not in the format {self._options.format!r}.")
