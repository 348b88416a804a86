"""API identifiers inside messages, such as metric names, which the dashboard replaces with display names."""

from collections.abc import Callable, Iterable
from functools import partial

from agreegate.core.errors import format_names
from agreegate.core.messages import Message


class Term(Message):
    """``namespace`` distinguishes equal names, such as the scale and the weights "ordinal"."""

    name: str
    namespace: str | None


def mark_term(name: str, namespace: str | None = None, is_quoted: bool = False) -> Term:
    text = repr(name) if is_quoted else name
    term = Term.from_parts(text, "{0}", (text,))
    term.name, term.namespace = name, namespace
    return term


def format_terms(names: Iterable[str], namespace: str | None = None, most: int = 12) -> str:
    return format_names(names, most, partial(mark_term, namespace=namespace, is_quoted=True))


def replace_terms(text: str, format_term: Callable[[Term], str]) -> str:
    """Return ``text`` with ``format_term`` applied to each nested Term. Its message id is unchanged.

    >>> message = Message(t"Use {format_terms(['a', 'b'])}.")
    >>> message, replace_terms(message, lambda term: term.name.upper())
    ("Use 'a', 'b'.", 'Use A, B.')
    """
    if isinstance(text, Term):
        return format_term(text)
    if not isinstance(text, Message):
        return text
    parameters = tuple(replace_terms(parameter, format_term) for parameter in text.parameters)
    if parameters == text.parameters:
        return text
    return Message.from_parts(text.id.format(*parameters), text.id, parameters)
