"""Headers that keep a page to its own scripts and styles."""

from collections.abc import Iterable

from flask import Response, g

from agreegate.core.origins import parse_origin

_HEADERS = {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


def allow_media_origins(origins: Iterable[str]) -> None:
    """Let the current request's page load images, audio and video from ``origins``."""
    g.media_origins = [parse_origin(origin) for origin in origins]


def add_security_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _build_content_policy(g.get("media_origins", [])))
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _build_content_policy(media_origins: list[str]) -> str:
    sources = "".join(f" {origin}" for origin in media_origins)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:{sources}; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'" + (f"; media-src{sources}" if sources else "")
    )
