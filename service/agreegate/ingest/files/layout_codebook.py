"""The codebook layout: a column for each question and annotator, as in anger_coder1 or Ana_hope."""

import re
from collections import Counter

from agreegate.core.errors import format_names
from agreegate.ingest.files import column_profiles, headers
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Table, normalize_header

_SEPARATORS = " _.:-"
_SPLITS = tuple(map(re.compile, (r"(.+)[ _.:-]+(.+)", r"(.+?)[ _.:-]+(.+)", r"(.*\D)(\d+|[A-Z])")))


def find_label_columns(table: Table, unused: list[int], options: ReadOptions) -> list[tuple[int, str, str | None]]:
    """Return the index, annotator and question of each column to read, or none if this is no codebook."""
    declared = headers.map_question_keys(options)
    question_keys = {*declared, normalize_header(options.question or "")} - {""}

    def is_question(name: str) -> bool:
        return normalize_header(name) in question_keys or not column_profiles.is_reserved(name, strict=True)

    titles = {index: table.header[index] for index in unused}
    matches = {i: match for i, title in titles.items() if (match := column_profiles.NUMBERED_ANNOTATOR.search(title))}
    pairs = {i: (match[0], titles[i].replace(match[0], "").strip(_SEPARATORS)) for i, match in matches.items()}
    grid = _find_grid(table, {index: pair for index, pair in pairs.items() if is_question(pair[1])})
    for pattern in () if grid or options.layout == "wide" else _SPLITS:
        pairs = {index: (match[1], match[2]) for index, title in titles.items() if (match := pattern.fullmatch(title))}
        candidate = _find_grid(table, {index: pair for index, pair in pairs.items() if all(map(is_question, pair))})
        for oriented in (candidate, {index: (second, first) for index, (first, second) in candidate.items()}):
            if any(normalize_header(question) in question_keys for _, question in oriented.values()):
                grid = grid or oriented
        if candidate and not grid and 2 * len(candidate) > len(unused):
            table.raise_invalid_input(
                t"The columns {format_names(titles[i] for i in candidate)} seem to cross questions and annotators. "
                t"Choose a question with `question=NAME`, or name one question's with `annotator_column=HEADER`."
            )
    if not grid:
        return []

    questions = list(dict.fromkeys(question for _, question in grid.values()))
    names = {name: declared.get(normalize_header(name), None if declared else name) for name in questions}
    if options.question and len(declared) == 1:
        [target], key = declared.values(), normalize_header(options.question)
        names = {name: target for name in names if normalize_header(name) == key}
    columns = [(index, annotator, names[name]) for index, (annotator, name) in grid.items() if names.get(name)]
    if not columns:
        available = format_names(questions)
        table.raise_invalid_input(t"The columns answer the questions {available}. Choose one with `question=NAME`.")
    table.add_note(t"Read a column per question and annotator: {format_names(titles[i] for i, _, _ in columns)}.")
    return columns


def _find_grid(table: Table, pairs: dict[int, tuple[str, str]]) -> dict[int, tuple[str, str]]:
    """Return the ``pairs`` that form a grid with at least two names per axis, with one spelling per name."""
    pairs = {i: pair for i, pair in pairs.items() if not column_profiles.is_free_text(table.get_column(i))}
    spellings = {normalize_header(name): name for pair in reversed(pairs.values()) for name in pair}
    pairs = {i: (spellings[normalize_header(a)], spellings[normalize_header(b)]) for i, (a, b) in pairs.items()}
    first_counts, second_counts = (Counter(pair[side] for pair in set(pairs.values())) for side in (0, 1))
    is_grid = all(sum(count > 1 for count in counts.values()) > 1 for counts in (first_counts, second_counts))
    return {i: (a, b) for i, (a, b) in pairs.items() if is_grid and max(first_counts[a], second_counts[b]) > 1}
