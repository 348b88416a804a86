"""Formats the options that a message recommends as keyword arguments of ``agreegate.agreement``."""

import re

from agreegate.ingest.files.options import ReadOptions

_OPTION = re.compile(r"`([a-z_]+)=([^`]*)`")
_DEFAULTS = vars(ReadOptions())


def format_as_keywords(message: str) -> str:
    """Rewrite each `name=value` of a query string.

    >>> print(format_as_keywords("`category=NAME`, `column=item:id`, `scale=ordinal`, `keep_empty=true`"))
    `categories=['NAME', ...]`, `columns={'item': 'id'}`, `scale='ordinal'`, `keep_empty=True`
    """
    return _OPTION.sub(_format_option, message)


def _format_option(match: re.Match[str]) -> str:
    name, value = match.groups()
    try:
        parsed = vars(ReadOptions.from_parameters({name: [value]}))
    except TypeError, ValueError:
        return match[0]  # a user's text, quoted in the message
    keyword = next(key for key, default in _DEFAULTS.items() if parsed[key] != default)
    match _DEFAULTS[keyword]:
        case dict():
            return f"`{keyword}={parsed[keyword]!r}`"
        case tuple():
            return f"`{keyword}=[{value!r}, ...]`"
        case bool():
            return f"`{keyword}={value == 'true'}`"
    return f"`{keyword}={value!r}`"
