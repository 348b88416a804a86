"""English text that keeps its message id and parameters, so that the dashboard can translate it."""

from collections.abc import Iterable
from string.templatelib import Template, convert
from typing import Self


class Message(str):
    """``id`` is the gettext id: the template with numbered placeholders. ``parameters`` holds their formatted values.

    A parameter that is itself a Message is translated too. Concatenation and f-strings return a plain str, which
    loses the id: nest the message in a template, or use ``join_messages``.

    >>> slug, row_count = "mail", 1200
    >>> message = Message(t"{slug!r} has {row_count:,} rows.")
    >>> print(message, message.id, message.parameters, sep="\\n")
    'mail' has 1,200 rows.
    {0} has {1} rows.
    ("'mail'", '1,200')
    """

    id: str
    parameters: tuple[str, ...]

    def __new__(cls, source: str | Template) -> Self:
        if isinstance(source, cls):
            return source
        if isinstance(source, str):
            return cls.from_parts(source, build_message_id([source]), ())
        parameters = tuple(
            part.value
            if isinstance(part.value, Message) and not part.conversion and not part.format_spec
            else format(convert(part.value, part.conversion), part.format_spec)
            for part in source.interpolations
        )
        message_id = build_message_id(source.strings)
        return cls.from_parts(message_id.format(*parameters), message_id, parameters)

    @classmethod
    def from_parts(cls, text: str, message_id: str, parameters: tuple[str, ...]) -> Self:
        message = super().__new__(cls, text)
        message.id, message.parameters = message_id, parameters
        return message

    def __str__(self) -> str:
        return self  # so that str(error) keeps the id of an exception's message


def build_message_id(literal_parts: Iterable[str]) -> str:
    """Return the format string that has a numbered placeholder between each two of ``literal_parts``."""
    first, *others = (part.replace("{", "{{").replace("}", "}}") for part in literal_parts)
    return first + "".join(f"{{{index}}}{part}" for index, part in enumerate(others))


def join_messages(messages: Iterable[str], separator: str = " ") -> Message:
    """Join the non-empty ``messages``, each of which is still translated by itself."""
    parts = tuple(filter(None, messages))
    return Message.from_parts(
        separator.join(parts), build_message_id(["", *[separator] * (len(parts) - 1), ""]) if parts else "", parts
    )


def format_count(count: int, noun: str) -> Message:
    """Return ``count`` with the singular or plural of ``noun``. The message id has the singular.

    >>> format_count(1, "item"), format_count(1200, "item")
    ('1 item', '1,200 items')
    """
    return Message.from_parts(f"{count:,} {noun}{'' if count == 1 else 's'}", f"{{0}} {noun}", (f"{count:,}",))
