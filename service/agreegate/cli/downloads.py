"""File downloads from the service."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreegate.cli.output.terminal import show_spinner
from agreegate.core.errors import UnavailableError
from agreegate.core.exports import FORMATS
from agreegate.core.pagination import Json

if TYPE_CHECKING:
    from agreegate.client import ProjectClient


def download_file(project: ProjectClient, endpoint: str, params: Json, path: Path, sha256: str | None = None) -> None:
    """Write the response of ``endpoint`` to ``path`` atomically, and check it against ``sha256`` if given."""
    import httpx

    temporary_path, digest = path.with_name(f".{path.name}.{os.getpid()}.part"), hashlib.sha256()
    response = project.request("GET", endpoint, params=params, stream=True)
    try:
        with temporary_path.open("wb") as file, show_spinner(f"Saving {path}"):
            for chunk in response.iter_bytes():
                digest.update(chunk)
                file.write(chunk)
        if sha256 not in (None, digest.hexdigest()):
            raise UnavailableError(f"The download of {path} does not match the release's digest.")
        temporary_path.replace(path)
    except httpx.HTTPError as error:
        raise UnavailableError(f"The download of {path} was interrupted: {error}.") from None
    finally:
        response.close()
        temporary_path.unlink(missing_ok=True)


def get_output_format(path: Path, formats: Sequence[str] = tuple(FORMATS)) -> str:
    """Return the format that the suffix of ``path`` names."""
    format = path.suffix.lower().removeprefix(".")
    if format not in formats or not path.parent.is_dir():
        suffixes = ", ".join(f".{name}" for name in formats)
        raise click.BadParameter(f"needs an existing directory and a suffix of {suffixes}.", param_hint="--output")
    return format
