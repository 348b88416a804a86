"""Read the same simulated labels in every format, against parsing the file with the usual library and checking nothing.

python -m benchmarks.formats
"""

import csv
import io
import json
from xml.etree import ElementTree

import xlsxwriter
from agreegate.ingest.file_projection import load_labels
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.reader import read_files
from python_calamine import CalamineWorkbook

from benchmarks import harness, workloads


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def format_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def build_workbook(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        worksheet = book.add_worksheet()
        for index, row in enumerate(rows):
            worksheet.write_row(index, 0, row)
    return content.getvalue()


def group_labels(labels, key):
    groups = {}
    for label in labels:
        groups.setdefault(label[key], []).append(label)
    return groups


def generate_exports(labels):
    """Yield each format's name, its files by name, and how the baseline parses one."""
    table = [list(labels[0]), *(list(label.values()) for label in labels)]
    by_item, by_annotator = group_labels(labels, "item"), group_labels(labels, "annotator")

    def parse_csv(content, encoding="utf-8"):
        return list(csv.reader(io.StringIO(content.decode(encoding))))

    def parse_lines(content):
        return [json.loads(line) for line in content.splitlines()]

    yield "CSV", {"": format_csv(table)}, parse_csv
    chinese_table = [["试点"], ["编号", "标注员", "标签", "标注时间", "来源"]]
    chinese_table += [[*row[:3], row[3].replace("-", "/").replace("T", " ")[:-1], row[4]] for row in table[1:]]
    yield (
        "CSV, GB18030 with 2026/01/02 dates",
        {"": format_csv(chinese_table).encode("gb18030")},
        lambda c: parse_csv(c, "gb18030"),
    )
    values_by_item = {item: {label["annotator"]: label["label"] for label in group} for item, group in by_item.items()}
    wide = [["item", *by_annotator], *([item, *map(group.get, by_annotator)] for item, group in values_by_item.items())]
    yield "CSV, a column per annotator", {"": format_csv(wide)}, parse_csv
    yield "JSON Lines", {"": format_json_lines(labels)}, parse_lines
    yield (
        "XLSX",
        {"": build_workbook(table)},
        lambda c: (
            CalamineWorkbook.from_filelike(io.BytesIO(c)).get_sheet_by_index(0, load_merged_cells=False).to_python()
        ),
    )

    records = [
        {"id": item, "q.responses": [*group.values()], "q.responses.users": [*group]}
        | {"q.responses.status": ["submitted"] * len(group)}
        for item, group in values_by_item.items()
    ]
    yield "Argilla", {"": json.dumps(records)}, json.loads
    members = {
        f"{annotator}.jsonl": format_json_lines(
            {"id": label["item"], "label": [label["label"]], "Comments": []} for label in group
        )
        for annotator, group in by_annotator.items()
    }
    yield "doccano", members, parse_lines
    tasks = (
        {"_input_hash": int(label["item"][5:]), "_annotator_id": label["annotator"], "_timestamp": 1767225600 + index}
        | {"accept": [label["label"]], "answer": "accept"}
        for index, label in enumerate(labels)
    )
    yield "Prodigy", {"": format_json_lines(tasks)}, parse_lines
    batch = [["HITId", "WorkerId", "AssignmentStatus", "SubmitTime", "Answer.q", "Approve", "Reject"]]
    batch += [
        [item, annotator, "Approved", f"Mon Jan {timestamp[8:10]} {timestamp[11:19]} PST 2026", label]
        for item, annotator, label, timestamp, _ in table[1:]
    ]
    yield "MTurk", {"": format_csv(batch, quoting=csv.QUOTE_ALL)}, parse_csv
    jobs = {
        f"{annotator}.xml": "<annotations>\n{}</annotations>".format(
            "".join('<image name="{item}"><tag label="{label}"/></image>\n'.format(**label) for label in group)
        )
        for annotator, group in by_annotator.items()
    }
    yield "CVAT", jobs, ElementTree.fromstring
    potato_rows = (
        {"instance_id": item, "user_id": annotator, "labels": {"q": {label: label}}}
        for item, annotator, label, *_ in table[1:]
    )
    yield "Potato", {"": format_json_lines(potato_rows)}, parse_lines
    annotations = {
        item: [
            {
                "id": f"{item} {label['annotator']}",
                "completed_by": label["annotator"],
                "created_at": label["labeled_at"],
            }
            | {"result": [{"from_name": "q", "value": {"choices": [label["label"]]}}]}
            for label in group
        ]
        for item, group in by_item.items()
    }
    export = [{"id": item, "data": {}, "annotations": group} for item, group in annotations.items()]
    yield "Label Studio", {"": json.dumps(export)}, json.loads


def measure_format(name, contents, parse, label_count):
    files = [(file, content.encode() if isinstance(content, str) else content) for file, content in contents.items()]

    def load_files():
        projection = load_labels(read_files(files, ReadOptions()), ReadOptions()).projection
        assert len(projection.get_question_labels().get_rows()[0]) == label_count

    harness.print_result(
        name,
        harness.measure_seconds(load_files),
        harness.measure_seconds(lambda: [parse(content) for _, content in files]),
    )


def main():
    options = harness.build_argument_parser(__doc__, labels=100_000).parse_args()
    labels = workloads.simulate_workload("team", options.labels, options.seed).to_table().to_pylist()
    print(f"{len(labels):,} labels: read, checked and recorded in memory; only parsed; ratio")
    for export in generate_exports(labels):
        measure_format(*export, len(labels))


if __name__ == "__main__":
    main()
