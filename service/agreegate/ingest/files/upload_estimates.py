"""Estimates the memory that importing files takes, without unpacking them."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from agreegate.core import limits
from agreegate.core.json_input import has_array_prefix
from agreegate.ingest.files.archives import CORRUPTION_ERRORS
from agreegate.ingest.files.reader import GZIP_MAGIC, PARQUET_MAGIC, XLS_MAGIC, ZIP_MAGIC, FileContent
from agreegate.ingest.files.registry import FILE_FORMATS

_PEAK_PER_TEXT_BYTE = 5
_PEAK_PER_PARQUET_CELL = 100
_STREAMED_BASE_BYTES, _PEAK_PER_STREAMED_BYTE = 32 * limits.MIB, 0.4
# A compressed file of any size is a heavy job, because its true size is known only once it is unpacked.
_MIN_COMPRESSED_PEAK = 4 * limits.MIB


def estimate_import_bytes(files: Sequence[tuple[str, FileContent]], format_name: str | None) -> int:
    """Return the peak memory of importing ``files``, given as (name, content), in the format ``format_name``."""
    file_format, byte_count, minimum = FILE_FORMATS.get(format_name or ""), 0, 0
    for _, content in files:
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        size = stream.seek(0, io.SEEK_END)
        if (unpacked_peak := _estimate_unpacked_bytes(stream, size)) is not None:
            byte_count, minimum = byte_count + size + unpacked_peak, _MIN_COMPRESSED_PEAK
        elif file_format and file_format.is_streamed and has_array_prefix(stream):
            byte_count += estimate_streamed_bytes(size)
        else:
            byte_count += estimate_parsed_bytes(size)
    return max(byte_count, minimum)


def estimate_parsed_bytes(text_size: int) -> int:
    """Return the peak memory of a job that parses ``text_size`` bytes whole."""
    return _PEAK_PER_TEXT_BYTE * text_size


def estimate_streamed_bytes(text_size: int) -> int:
    """Return the peak memory of a job that streams a tool's export of ``text_size`` bytes."""
    return min(estimate_parsed_bytes(text_size), _STREAMED_BASE_BYTES + int(_PEAK_PER_STREAMED_BYTE * text_size))


def _estimate_unpacked_bytes(stream: IO[bytes], size: int) -> int | None:
    """Return the peak that a compressed file declares, 0 if its reader will reject it, or None for a text file."""
    stream.seek(0)
    if not (prefix := stream.read(4)).startswith((GZIP_MAGIC, PARQUET_MAGIC, XLS_MAGIC, *ZIP_MAGIC)):
        return None
    with suppress(*CORRUPTION_ERRORS):
        unpacked_size, cell_count = size, 0
        if prefix.startswith(GZIP_MAGIC):
            stream.seek(max(size - 4, 0))
            unpacked_size = int.from_bytes(stream.read(4), "little")  # the trailer's ISIZE
        elif prefix.startswith(ZIP_MAGIC):
            with zipfile.ZipFile(stream) as archive:
                unpacked_size = sum(entry.file_size for entry in archive.infolist())
        elif prefix.startswith(PARQUET_MAGIC):
            unpacked_size, cell_count = _read_parquet_size(stream)
        if 0 <= unpacked_size <= limits.UNPACKED_BYTES and 0 <= cell_count <= limits.FILE_CELLS:
            return estimate_parsed_bytes(unpacked_size) + _PEAK_PER_PARQUET_CELL * cell_count
    return 0


def _read_parquet_size(stream: IO[bytes]) -> tuple[int, int]:
    """Return the uncompressed size and the cell count in the file's footer, or zeros if that is damaged."""
    import pyarrow.parquet  # slow to import

    with suppress(pyarrow.ArrowException):
        metadata = pyarrow.parquet.read_metadata(stream)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return sum(group.total_byte_size for group in groups), metadata.num_rows * metadata.num_columns
    return 0, 0
