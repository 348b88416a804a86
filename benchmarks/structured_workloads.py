"""A workload's simulated labels on the structured scales. Two labels of an item agree if their classes do."""

import orjson

from tests.structured_simulation import CATEGORIES, build_object, build_question

ROWS_PER_FILE = 1_000_000


def build_label(scale, item, class_code):
    """An object label has three objects, of which the class changes one."""
    category = CATEGORIES[class_code % len(CATEGORIES)]
    if scale == "ranking":
        return [category, *(other for other in CATEGORIES if other != category)]
    if scale == "text":
        return f"{item * 7919:x} was class {class_code} in transcript {item}"
    return [build_object(scale, item % 9_973 + 10 * index, name) for index, name in enumerate((category, "a", "b"))]


def load_project(server, workload, scale):
    project = server.create_project(questions=[build_question(scale)])
    table = workload.to_table()
    for start in range(0, len(table), ROWS_PER_FILE):
        rows = slice(start, start + ROWS_PER_FILE)
        codes = zip(table[rows].to_pylist(), workload.item[rows].tolist(), workload.label[rows].tolist(), strict=True)
        content = b"\n".join(orjson.dumps(row | {"label": build_label(scale, item, code)}) for row, item, code in codes)
        project.upload_file(content, format="jsonl", strata="source")
    return project
