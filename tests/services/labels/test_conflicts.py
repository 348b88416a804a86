"""Files that contradict the stored texts or labels, and files in a guessed encoding."""

import pytest

from tests.studio import LabelStudioSimulator
from tests.support import parse_response
from tests.web.dashboard.visiting import DashboardClient


def build_file(text, label, day):
    return f"item,annotator,label,text,labeled_at\n1,ana,{label},{text},2026-03-0{day}\n"


def test_other_texts_are_409_unless_replaced(project):
    project.upload_file(build_file("Buy now", "spam", 1))
    wrong_file = build_file("See you", "ham", 2)
    assert "`replace_text=true`" in project.upload_file(wrong_file, 409)["detail"]
    assert project.upload_file(wrong_file, dry_run=True)["preview"]["text_conflicts"] == 1
    assert project.get_current_labels() == {("1", "ana"): "spam"}
    assert project.upload_file(wrong_file, replace_text=True)["updated"] == 1
    assert project.list_all("/items")[0]["text"] == "See you"


def test_superseded_counts_only_older_rows_with_a_different_value(project):
    project.upload_file(build_file("Buy now", "spam", 2))
    receipts = [project.upload_file(build_file("Buy now", label, 1)) for label in ("ham", "spam")]
    assert [(receipt["unchanged"], receipt["superseded"]) for receipt in receipts] == [(1, 1), (1, 0)]


def test_an_item_file_with_other_texts_is_409_unless_replaced(project):
    project.upload_file(build_file("Buy now", "spam", 1))
    parse_response(project.request("POST", "/items/imports", content="item,text\n1,See you\n"), 409)
    parse_response(
        project.request("POST", "/items/imports", content="item,text\n1,See you\n", params={"replace_text": True})
    )
    assert project.list_all("/items")[0]["text"] == "See you"


def test_a_label_studio_export_is_checked_like_a_table(project):
    studio = LabelStudioSimulator()
    studio.create_task(1, text="Buy now")
    studio.create_annotation(1, 1, {"label": "spam"})
    old_export = studio.build_export().decode()
    project.upload_file(old_export)
    project.upload_file(old_export.replace("Buy now", "See you"), 409)
    project.send_labels([{"item": "1", "annotator": "1", "label": "ham"}])
    assert project.upload_file(old_export)["superseded"] == 1


def test_the_dashboard_offers_to_replace_texts(server):
    project, visitor = server.create_project(), DashboardClient(server)
    project.upload_file(build_file("Buy now", "spam", 2))
    path, files = f"/p/{project.slug}/imports", {"files": ("labels.csv", build_file("See you", "ham", 1).encode())}
    assert 'name="replace_text"' in visitor.post(path, files=files).text
    visitor.confirm_preview(path, {}, 409, files=files)
    page = visitor.confirm_preview(path, {"replace_text": "true"}, files=files)
    assert "Rows that lost to a newer label: 1." in page.text
    assert project.list_all("/items")[0]["text"] == "See you"


def test_the_command_line_replaces_texts_and_reports_superseded_rows(server, tmp_path):
    project, path = server.create_project(), tmp_path / "labels.csv"
    project.upload_file(build_file("Buy now", "spam", 2))
    path.write_text(build_file("See you", "ham", 1))
    refused = server.run("import", project.slug, path)
    assert refused.returncode == 2 and "--replace-text" in refused.stderr
    assert "stays current: 1." in server.run("import", project.slug, path, "--replace-text").stdout


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("été".encode("cp1252"), "cp1252"), ("négatif".encode("cp1252"), "gb18030"), ("垃圾".encode("big5"), "gb18030")],
)
def test_labels_that_fit_no_category_in_a_guessed_encoding_name_the_option(project, content, encoding):
    detail = project.upload_file(b"item,annotator,label\n1,ana,%b\n" % content, 422)["detail"]
    assert f"Read as {encoding}" in detail and "`encoding=NAME`" in detail
