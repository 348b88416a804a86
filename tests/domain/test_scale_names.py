"""Code outside ``domain/scales`` tests a scale's capabilities, never its name."""

import ast
import re
from pathlib import Path

import agreegate
import pytest
from agreegate.domain.scales import SCALES

SOURCE_DIRECTORY = Path(agreegate.__file__).parent
SCALE_NAME = re.compile(rf"""["'](?:{"|".join(SCALES)})["']|\b\w+Scale\.name\b""")
TEMPLATE_COMPARISON = re.compile(r"scale\W*\s(?:==|!=|in|not in)\s[^%}]*")


def find_python_comparisons(source):
    """Return the comparisons and match statements that have both a scale variable and a scale's name."""
    tests = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            tests.append(ast.unparse(node))
        elif isinstance(node, ast.Match):
            tests += [f"{ast.unparse(node.subject)}: {ast.unparse(case.pattern)}" for case in node.cases]
    return [test for test in tests if SCALE_NAME.search(test) and "scale" in SCALE_NAME.sub("", test).lower()]


def find_template_comparisons(source):
    return list(filter(SCALE_NAME.search, TEMPLATE_COMPARISON.findall(source)))


@pytest.mark.parametrize(
    ("find_comparisons", "source", "expected_count"),
    [
        (find_python_comparisons, "question.scale == 'ordinal'", 1),
        (find_python_comparisons, "'multilabel' in scales", 1),
        (find_python_comparisons, "scale != MultilabelScale.name", 1),
        (find_python_comparisons, "match scale:\n case 'ratio': pass", 1),
        (find_python_comparisons, "weights == 'ordinal'", 0),
        (find_template_comparisons, '{% if question.scale in ("nominal", "ordinal") %}', 1),
        (find_template_comparisons, "{{ say.term(question.scale) }}", 0),
    ],
)
def test_the_search_finds_comparisons_of_a_scale_name(find_comparisons, source, expected_count):
    assert len(find_comparisons(source)) == expected_count


def test_no_source_outside_the_scales_compares_a_scale_name():
    comparisons = [
        f"{path.relative_to(SOURCE_DIRECTORY)}: {comparison}"
        for pattern, find_comparisons in (("*.py", find_python_comparisons), ("*.html", find_template_comparisons))
        for path in sorted(SOURCE_DIRECTORY.rglob(pattern))
        if path.parent != SOURCE_DIRECTORY / "domain" / "scales"
        for comparison in find_comparisons(path.read_text(encoding="utf-8"))
    ]

    assert not comparisons, "\n".join(comparisons)
