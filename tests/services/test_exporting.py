"""An XLSX export stops when its client disconnects, and a cell that is too long still gets an error status."""

import io
import tempfile
from contextlib import closing, nullcontext
from http.client import HTTPConnection

import pytest
from agreegate.services.exporting import stream_export
from python_calamine import CalamineWorkbook

from tests.services.operations.test_proxy import Proxy
from tests.support import Server, wait_until


def test_an_abandoned_workbook_reads_no_more_rows_and_leaves_no_file(api, project, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = zip(range(100_000), strict=True)
    chunks = stream_export(api.service.store, project.slug, "xlsx", ["number"], rows)
    assert (next(chunks), next(chunks), len(list(tmp_path.iterdir()))) == (b"", b"", 1)

    chunks.close()
    assert (next(rows), list(tmp_path.iterdir())) == ((500,), [])


def test_a_long_value_after_the_first_batch_gets_422(project):
    project.send_cross_table({("spam", "ham"): 300})
    project.label_item("last", {"text": "x" * 40_000}, a="spam", b="ham")

    assert "'text' of 'last'" in project.get("/labels.xlsx", 422)["detail"]


def test_a_dispute_with_too_many_labels_for_a_cell_gets_422(project):
    project.label_item("shared", **{f"{index:0100}": ("spam", "ham")[index % 2] for index in range(400)})

    assert "'labels' of 'shared'" in project.get("/disagreements.xlsx", 422)["detail"]


@pytest.mark.parametrize(("worker_count", "has_proxy"), [(0, False), (1, True)])
def test_a_server_stops_building_a_workbook_when_its_client_disconnects(tmp_path, worker_count, has_proxy):
    (temporary_directory := tmp_path / "temporary").mkdir()
    with (
        Server(tmp_path, AGREEGATE_WORKERS=str(worker_count), TMPDIR=str(temporary_directory)) as server,
        Proxy(tmp_path, server, server) if has_proxy else nullcontext(server) as api,
    ):
        project = api.create_project()
        rows = "".join(f"{item},{annotator},spam\n" for item in range(15_000) for annotator in "abcdefghij")
        project.upload_file(f"item,annotator,label\n{rows}".encode())

        with closing(HTTPConnection(api.url.removeprefix("http://"))) as connection:
            connection.request("GET", f"/api/v1/projects/{project.slug}/labels.xlsx", headers=api.http.headers)
            (row_path,) = wait_until(lambda: list(temporary_directory.glob("tmp*/tmp*")))
            (row_link := tmp_path / "rows.xml").hardlink_to(row_path)
        wait_until(lambda: not row_path.exists())

        assert row_link.read_text().count("<row ") < 150_000
        content = project.request("GET", "/labels.xlsx", params={"annotator": "a"}).content
        worksheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False)
        assert len(worksheet.to_python()) == 15_001
        assert "Traceback" not in server.log.read_text()
