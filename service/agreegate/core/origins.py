"""Validation of web origins, which enter a Content-Security-Policy header."""

import re
from urllib.parse import urlsplit

from agreegate.core.messages import Message

_DEFAULT_PORTS = {"https": 443, "http": 80}
# A policy's host-source grammar has no IPv6 literals or underscores. Its wildcards are excluded on purpose.
_ORIGIN = re.compile(r"(https?)://([a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63})*)(?::([0-9]{1,5}))?/?", re.ASCII | re.I)
_MAX_HOST_LENGTH = 253
_MAX_PORT = 65_535


def parse_origin(text: str) -> str:
    """Return the canonical form of the HTTP or HTTPS origin ``text``, or raise ValueError.

    >>> parse_origin("HTTPS://Media.Example.com:443/"), parse_origin("http://localhost:9000")
    ('https://media.example.com', 'http://localhost:9000')
    """
    if match := _ORIGIN.fullmatch(text):
        scheme, host = match[1].lower(), match[2].lower()
        port = int(match[3] or _DEFAULT_PORTS[scheme])
        if len(host) <= _MAX_HOST_LENGTH and 0 < port <= _MAX_PORT:
            return f"{scheme}://{host}" if port == _DEFAULT_PORTS[scheme] else f"{scheme}://{host}:{port}"
    raise ValueError(
        Message(t"{text[:100]!r} is not an origin such as https://media.example.com, with no path or wildcard.")
    )


def get_url_origin(url: str) -> str | None:
    """Return the canonical origin of ``url``, or None if it has none that ``parse_origin`` accepts.

    >>> get_url_origin("https://Example.com/a.png?size=2"), get_url_origin("https://user@example.com/a.png")
    ('https://example.com', None)
    """
    try:
        parts = urlsplit(url)
        return parse_origin(f"{parts.scheme}://{parts.netloc}")
    except ValueError:
        return None
