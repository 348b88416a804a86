"""Final labels of a spans question as CoNLL: a token and its IOB2 tag on each line."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import batched

from agreegate.analysis.releases.object_exports import ItemObjects
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json

_ITEMS_PER_CHUNK = 1_000
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # those of str.splitlines
# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, Han, kana and Bopomofo.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3005-\u312f\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)


def stream_conll(read_labels: Callable[[], ItemObjects], texts: Mapping[str, str]) -> Iterator[bytes]:
    """Return a sentence per item. Raises InvalidInputError, before it returns, for spans that IOB2 cannot express."""
    for item, spans in read_labels():
        _check_sentence(item, spans, texts.get(item))
    sentences = (_format_sentence(item, spans, texts[item]) for item, spans in read_labels())
    return ("".join(chunk).encode() for chunk in batched(sentences, _ITEMS_PER_CHUNK, strict=False))


def split_tokens(text: str) -> list[str]:
    """Split ``text`` into words, punctuation and single characters of unspaced scripts, keeping combining marks.

    >>> split_tokens("张伟在IBM工作, at Zoë's.")
    ['张', '伟', '在', 'IBM', '工', '作', ',', 'at', 'Zoë', "'", 's', '.']
    """
    return _compile_token_pattern().findall(text)


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    characters = map(chr, (*range(0x20000), *range(0xE0100, 0xE01F0)))  # every combining mark is in these ranges
    marks = "".join(character for character in characters if unicodedata.category(character).startswith("M"))
    letter, extension = f"[^\\W{_UNSPACED}]", f"[{marks}\u200c\u200d]"
    return re.compile(f"{letter}++(?:{extension}++{letter}*+)*+|\\S{extension}*+")


def _format_sentence(item: str, spans: list[Json], text: str) -> str:
    """The text is split at every span boundary before it is tokenized. ``spans`` is sorted by ``start``."""
    lines, offset = [f"# id = {_LINE_BREAK.sub(' ', item)}", f"# text = {_LINE_BREAK.sub(' ', text)}"], 0
    for span in spans:
        lines += [f"{token}\tO" for token in split_tokens(text[offset : span["start"]])]
        offset, category = span["end"], " ".join(span["category"].split())
        tokens = split_tokens(text[span["start"] : offset])
        lines += [f"{token}\t{'I' if index else 'B'}-{category}" for index, token in enumerate(tokens)]
    lines += [f"{token}\tO" for token in split_tokens(text[offset:])]
    return "\n".join(lines) + "\n\n"


def _check_sentence(item: str, spans: list[Json], text: str | None) -> None:
    if text is None:
        raise InvalidInputError(
            t"CoNLL needs each item's text, and {item!r} had none at the release. Add it and release again."
        )
    previous_end = 0
    for span in spans:
        _check_span(item, span, text, previous_end)
        previous_end = span["end"]


def _check_span(item: str, span: Json, text: str, previous_end: int) -> None:
    start, end = span["start"], span["end"]
    if start < previous_end:
        detail = t"CoNLL cannot express the span {start}-{end} of {item!r}: it overlaps another. Use JSON Lines."
    elif end > len(text):
        detail = t"CoNLL cannot express the span {start}-{end} of {item!r}: it ends after the text. Use JSON Lines."
    elif text[start].isspace() or text[end - 1].isspace():
        detail = (
            t"CoNLL cannot express the span {start}-{end} of {item!r}: it starts or ends with whitespace. "
            t"Use JSON Lines."
        )
    else:
        return
    raise InvalidInputError(detail)
