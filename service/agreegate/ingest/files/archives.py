"""Unpacks gzip files and zip files, which include workbooks and several tools' exports."""

import gzip
import io
import re
import shutil
import zipfile
import zlib
from pathlib import PurePosixPath

from agreegate.core import limits
from agreegate.core.errors import TooLargeError, format_names
from agreegate.core.messages import Message
from agreegate.ingest.files.table import raise_invalid_input

_READABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xml", ".xlsx", ".parquet")
_CONLL_SUFFIXES = (".conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_MANIFEST = re.compile(r"(?:[^/]*/)?exportedproject[^/]*\.json")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError)


class Archive:
    def __init__(self, origin: str, content: bytes, reads_text_files: bool = False) -> None:
        self._origin, self._packed_bytes = origin, len(content)
        suffixes = (*_READABLE_SUFFIXES, *_CONLL_SUFFIXES, *[".txt"] * reads_text_files)
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except CORRUPTION_ERRORS:
            raise_invalid_input(origin, "This zip file or workbook is damaged.")
        self.is_workbook = not _WORKBOOK_PARTS.isdisjoint(self._zip.namelist())
        entries = [entry for entry in self._zip.infolist() if not entry.filename.endswith("/")]
        self._entries = [entry for entry in entries if self.is_workbook or _is_readable(entry.filename, suffixes)]
        self._skipped_names = [entry.filename for entry in entries if not _is_readable(entry.filename, suffixes)]
        self.unpacked_bytes = sum(entry.file_size for entry in self._entries)
        self._entries_by_name = {entry.filename.lstrip("/"): entry for entry in self._entries}
        self.manifest_name = next(filter(_MANIFEST.fullmatch, self._entries_by_name), None)

    def read_member(self, name: str) -> bytes | None:
        entry = self._entries_by_name.get(name)
        return None if entry is None else self._read_entry(entry)

    def read_members(self, notes: list[str]) -> list[tuple[str, bytes]]:
        """Return the name and content of each file with a readable suffix, reading at most its declared size."""
        if len(self._entries) > limits.FILES:
            raise TooLargeError(t"An archive can have at most {limits.FILES:,} files of labels.")
        _check_compression_ratio(self._packed_bytes, self.unpacked_bytes)
        if self._skipped_names:
            notes.append(Message(t"Skipped in the archive: {format_names(self._skipped_names, most=5)}."))
        return [(entry.filename, self._read_entry(entry)) for entry in self._entries]

    def _read_entry(self, entry: zipfile.ZipInfo) -> bytes:
        # Other methods unpack a whole block at once, whatever its size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise_invalid_input(self._origin, "This zip file has an unsupported compression method. Unpack it first.")
        try:
            return self._zip.open(entry).read(entry.file_size + 1)
        except CORRUPTION_ERRORS:
            raise_invalid_input(self._origin, "This zip file is damaged or has a password.")


def decompress_gzip(origin: str, content: bytes, max_bytes: int) -> bytes | None:
    """Return the decompressed content, or None if it exceeds ``max_bytes``. The declared size is not trusted."""
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            while stream.read(limits.MIB):
                if stream.tell() > max_bytes:
                    return None
            _check_compression_ratio(len(content), stream.tell())
            stream.seek(0)
            output = io.BytesIO()  # grows in place, whereas gzip.decompress holds the result twice
            shutil.copyfileobj(stream, output)
        return output.getvalue()
    except CORRUPTION_ERRORS:
        raise_invalid_input(origin, "This gzip file is damaged.")


def _check_compression_ratio(packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(limits.COMPRESSION_RATIO_MIN_BYTES, limits.COMPRESSION_RATIO * packed_bytes):
        min_size, max_ratio = limits.COMPRESSION_RATIO_MIN_BYTES // limits.MIB, limits.COMPRESSION_RATIO
        raise TooLargeError(
            t"An archive that unpacks to more than {min_size} MiB can have a compression ratio of at most {max_ratio}. "
            t"Unpack it first, or split it into several."
        )


def _is_readable(name: str, suffixes: tuple[str, ...]) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))
