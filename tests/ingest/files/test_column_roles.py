"""The roles that a dry run reports, study files, and stratum columns of item files."""

from tests.files import build_workbook
from tests.support import parse_response

STUDY = "Part,Appraiser,Trial,Result,Reference\n" + "".join(
    f"{part},{appraiser},{trial},{'ham' if part % 2 or (part, trial) == (2, 2) else 'spam'},"
    f"{('spam', 'ham')[part % 2]}\n"
    for part in range(1, 5)
    for appraiser in "AB"
    for trial in (1, 2)
)


def get_roles(receipt):
    return {column["header"]: column["role"] for column in receipt["columns"]}


def test_a_study_file_needs_no_options_on_the_command_line(server, tmp_path):
    project, path = server.create_project(), tmp_path / "study.csv"
    path.write_text(STUDY, encoding="utf-8")

    for arguments in (["report"], ["import", project.slug, "--dry-run"], ["import", project.slug]):
        completed = server.run(*arguments, path)
        assert completed.returncode == 0, completed.stderr

    labels = {(row["item"], row["annotator"], row["trial"]): row["label"] for row in project.list_all("/labels")}
    assert (len(labels), labels["2", "B", 1], labels["2", "B", 2]) == (16, "spam", "ham")
    gold = {row["item"]: row["label"] for row in project.list_all("/gold")}
    assert gold == {"1": "ham", "2": "spam", "3": "ham", "4": "spam"}


def test_study_headers_have_no_role_in_other_tables(project):
    content = "item,annotator,label,part,reference\n1,a,spam,intro,ham\n1,b,ham,intro,ham\n"
    roles = get_roles(project.upload_file(content, dry_run=True))
    assert roles == {
        "item": "item",
        "annotator": "annotator",
        "label": "label",
        "part": "ignored",
        "reference": "ignored",
    }


def test_a_dry_run_reports_the_roles_of_a_wide_table(project):
    content = "id,ana,bo,source,notes\n1,spam,spam,web,\n2,ham,spam,app,late\n"
    receipt = project.upload_file(content, dry_run=True, strata="source", ignore_column="notes")
    assert list(get_roles(receipt).values()) == ["item", "annotator_column", "annotator_column", "stratum", "ignored"]
    assert receipt["columns"][3]["examples"] == ["web", "app"]


def test_registering_names_the_unread_columns_that_look_like_strata(project):
    def register_items(**params):
        content = "item,source,url,label\n1,web,a,x\n2,web,b,x\n3,app,c,x\n"
        return parse_response(project.request("POST", "/items/imports", content=content, params=params))

    preview = register_items(dry_run=True)
    assert preview["notes"] == ["These columns look like strata, but need `strata=HEADER` to be read: 'source'."]
    assert (preview["created"], preview["is_stored"], project.list_all("/items")) == (3, False, [])

    receipt = register_items(strata="source")
    assert (receipt["notes"], receipt["strata"], receipt["is_stored"]) == ([], ["source"], True)


def test_a_dry_run_omits_the_columns_of_skipped_worksheets(project):
    labels = [["item", "annotator", "label"], [1, "a", "spam"], [1, "b", "ham"]]
    content = build_workbook({"Instructions": [["Read the guideline first"]], "Labels": labels})
    roles = get_roles(project.upload_file(content, dry_run=True))
    assert roles == {"item": "item", "annotator": "annotator", "label": "label"}
