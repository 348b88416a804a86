"""Kappa from a cross table in a text field."""

import unicodedata
from itertools import compress

import numpy as np
from flask import g, request
from flask.typing import ResponseReturnValue

from agreegate.analysis.agreement.calculator import compute_table_agreement
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.cross_tables import parse_count, parse_cross_table
from agreegate.ingest.files.margins import find_margins
from agreegate.services.accounts.tokens import Permission
from agreegate.web.api.schemas.agreement import CountTable
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.routing import register_page, render_page

_MAX_ROWS = 100


@register_page("/calculator", Permission.READ)
def show_calculator() -> ResponseReturnValue:
    if not request.args.get("table", "").strip():
        return render_page("calculator.html")
    try:
        parsed = parse_table_text(request.args["table"])
        skipped = {name: parsed.pop(name, None) for name in ("totals", "unpaired_count")}
        body = forms.validate_document(CountTable, parsed | {"weights": request.args.get("weights") or "identity"})
        report = compute_table_agreement(**body)
    except InvalidInputError as problem:
        g.problem = problem
        return render_page("calculator.html"), problem.status
    table = body["table"]
    margins = {"rows": list(map(sum, table)), "columns": list(map(sum, zip(*table, strict=True)))}
    return render_page("calculator.html", report=report, table=table, **margins, **skipped)


def parse_table_text(text: str) -> Json:
    r"""Parse a table of counts, with or without category names as row and column headers.

    >>> parse_table_text("yes no Σ\nno 2 7 9\nyes 18 3 21")
    {'table': [[18, 3], [2, 7]], 'categories': ['yes', 'no'], 'totals': ['Σ'], 'unpaired_count': 0}
    """
    lines = [line for line in unicodedata.normalize("NFKC", text).splitlines() if line.strip()]
    separator = next((delimiter for delimiter in "\t;," if delimiter in "".join(lines)), None)
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines]
    if len(rows) > _MAX_ROWS:
        raise InvalidInputError(
            _("The calculator takes up to %(n)s rows. Import a larger table as a file.", n=_MAX_ROWS)
        )
    if len(rows) < 2 or (len(rows[0]) == len(rows[1]) and rows[0][0] and _is_count_row(rows[0])):
        return {"table": _read_unnamed(rows)}
    rows = _align_rows(rows)
    if (cross := parse_cross_table(rows)) is None:
        for cell in (cell for row in rows[1:] for cell in row[1:]):
            _read_count(cell)
        raise _build_names_error()
    row_keys, column_keys = (list(map(casefold_text, names)) for names in (cross.row_names, cross.column_names))
    # A pivot table omits the categories that one annotator never used.
    keys, names = (row_keys, cross.row_names) if len(row_keys) > len(column_keys) else (column_keys, cross.column_names)
    if any(len(set(axis) & set(keys)) < len(axis) for axis in (row_keys, column_keys)):
        raise _build_names_error()
    table = np.zeros((len(keys), len(keys)), np.int64)
    table[np.ix_(list(map(keys.index, row_keys)), list(map(keys.index, column_keys)))] = cross.counts
    totals = list(dict.fromkeys(name for name in (cross.total_row, cross.total_column) if name is not None))
    return {"table": table.tolist(), "categories": names, "totals": totals, "unpaired_count": cross.unpaired_count}


def _align_rows(rows: list[list[str]]) -> list[list[str]]:
    """Return ``rows`` with row headers and equal lengths. The header may lack its corner cell, a caption any cells."""
    width = max(map(len, rows))
    header, *body = rows
    if len(header) == len(body) == width and all(header) and all(map(_is_count_row, body)):  # names in the header only
        header, body = ["", *header], [[name, *row] for name, row in zip(header, body, strict=True)]
        rows, width = [header, *body], width + 1
    first = next((i for i, row in enumerate(rows) if i and len(row) == width and _is_count_row(row[1:])), 1)
    has_counts = [index >= first or (any(row[1:]) and _is_count_row(row[1:])) for index, row in enumerate(rows)]
    if any(len(row) != width for row in compress(rows[1:], has_counts[1:])):
        raise _build_length_error()
    return [["", *row] if 1 < len(row) == width - 1 else row + [""] * (width - len(row)) for row in rows]


def _read_unnamed(rows: list[list[str]]) -> list[list[int]]:
    """Reject apparent totals: without headers, they cannot be distinguished from one more category."""
    if len(set(map(len, rows))) > 1:
        raise _build_length_error()
    table = [list(map(_read_count, row)) for row in rows]
    names = list(map(str, range(len(table))))
    if table and len(table) == len(table[0]) and find_margins(np.array(table), names, names).row is not None:
        raise InvalidInputError(_("The last row and column look like totals. Leave them out, or name the categories."))
    return table


def _is_count_row(cells: list[str]) -> bool:
    return None not in map(parse_count, cells)


def _read_count(cell: str) -> int:
    if (count := parse_count(cell)) is None:
        raise InvalidInputError(_("“%(cell)s” is not a whole number of items.", cell=cell[:40]))
    return count


def _build_length_error() -> InvalidInputError:
    return InvalidInputError(_("Every row must have the same number of cells."))


def _build_names_error() -> InvalidInputError:
    return InvalidInputError(_("The rows and the columns must name the same categories, each once."))
