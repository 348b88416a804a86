"""File names of downloads, and their Content-Disposition header (RFC 6266)."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:  # the command line renders reports without importing Flask
    from flask import Response

_MAX_STEM_BYTES = 200  # file systems allow 255, including the extension and a browser's suffix


def build_file_name(parts: Iterable[object], extension: str) -> str:
    """Join the non-empty ``parts`` into a name that is valid on every file system.

    >>> build_file_name(["客服", None, "../v1.0", "source:web", "labels"], "csv")
    '客服-v1.0-source-web-labels.csv'
    """
    text = "-".join(str(part) for part in parts if part is not None)
    stem = "-".join(filter(None, (word.strip(".") for word in re.findall(r"[\w.]+", text))))
    return f"{stem.encode()[:_MAX_STEM_BYTES].decode(errors='ignore') or 'download'}.{extension}"


def name_download(response: Response, *parts: object, extension: str) -> Response:
    """Make ``response`` an attachment that is named after ``parts``, and return it."""
    name = build_file_name(parts, extension)
    header = f'attachment; filename="{re.sub(r"[^ -~]+", "_", name)}"'
    response.headers["Content-Disposition"] = header if name.isascii() else f"{header}; filename*=UTF-8''{quote(name)}"
    return response
