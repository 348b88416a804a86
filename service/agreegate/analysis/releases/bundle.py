"""The archive that holds a release with its evidence."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import orjson

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, TooLargeError

FORMAT = 3  # 2 added items' dates, the safeguards and the disclosure fields; 3 added category mappings
RECORD, POLICY, CSV, JSONL = "record.json", "policy.json", "labels.csv", "labels.jsonl"
IDS, SUMS = "annotators.json", "SHA256SUMS"

_CHUNK_BYTES = 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError)


class BundleIntegrityError(Exception):
    """A bundle member is corrupt or has been modified."""


class _OutputBuffer(io.RawIOBase):
    """A stream that cannot seek, so that zipfile writes sequentially."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, content: Any) -> int:
        self._chunks.append(bytes(content))
        return len(content)

    def pop_bytes(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def stream_bundle(
    record: bytes, files: Mapping[str, Iterable[bytes]], ids: Mapping[str, str] | None = None
) -> Iterator[bytes]:
    """Yield a zip file. ``ids`` maps pseudonyms to annotator ids, and is included unless it is None."""
    buffer, checksum_lines = _OutputBuffer(), []
    id_file = {} if ids is None else {IDS: [orjson.dumps(ids, option=orjson.OPT_INDENT_2)]}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, chunks in {RECORD: [record], **files, **id_file}.items():
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as member:
                for chunk in chunks:
                    digest.update(chunk)
                    member.write(chunk)
                    if output := buffer.pop_bytes():
                        yield output
            checksum_lines.append(f"{digest.hexdigest()}  {name}\n")
        with archive.open(SUMS, "w") as member:
            member.write("".join(checksum_lines).encode())
    yield buffer.pop_bytes()


class Bundle:
    """An untrusted archive. Nothing is written to disk, and no member is unpacked past its declared size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._digests: dict[str, str] = {}
        size = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except _ZIP_ERRORS:
            raise InvalidInputError("This is not a bundle: it is no zip file, or a damaged one.") from None
        entries = [entry for entry in self._zip.infolist() if entry.file_size or not entry.filename.endswith("/")]
        self.names = [entry.filename for entry in entries]
        if RECORD not in self.names:
            raise InvalidInputError(t"This is not a bundle: it has no {RECORD}.")
        # Other methods unpack a whole block at once, whatever its size.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise InvalidInputError("This is not a bundle: a member is neither stored nor deflated.")
        unpacked_size = sum(entry.file_size for entry in entries)
        if unpacked_size > min(limits.BUNDLE_BYTES, limits.BUNDLE_RATIO * size + limits.MIB):
            raise TooLargeError(t"This archive of {size:,} bytes unpacks to {unpacked_size:,}, over the bundle limit.")

    def stream_member(self, name: str) -> Iterator[bytes]:
        try:
            with self._zip.open(name) as member:
                while chunk := member.read(_CHUNK_BYTES):
                    yield chunk
        except _ZIP_ERRORS:
            raise BundleIntegrityError(f"{name} is damaged.") from None

    def get_digest(self, name: str) -> str:
        """Return the SHA-256 of the member ``name``, which is computed once."""
        if name not in self._digests:
            self._digests[name] = compute_sha256(self.stream_member(name))
        return self._digests[name]

    def read_member(self, name: str) -> bytes:
        if self._zip.getinfo(name).file_size > limits.RECORD_BYTES:
            raise TooLargeError(t"{name} is larger than {limits.RECORD_BYTES // limits.MIB} MiB.")
        return b"".join(self.stream_member(name))

    def iter_records(self, name: str) -> Iterator[list[Any]]:
        """Yield the parsed lines of the JSON Lines member ``name``, in batches."""
        remainder = bytearray()
        for chunk in self.stream_member(name):
            lines, separator, rest = chunk.rpartition(b"\n")
            if separator:
                lines, remainder = bytes(remainder) + lines, bytearray()
            remainder += rest
            if len(remainder) > limits.BUNDLE_LINE_BYTES:
                raise TooLargeError(t"{name} has a line longer than {limits.BUNDLE_LINE_BYTES // limits.MIB} MiB.")
            if lines:
                yield orjson.loads(b"[" + lines.replace(b"\n", b",") + b"]")
        if remainder:
            yield [orjson.loads(remainder)]


def compute_sha256(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
