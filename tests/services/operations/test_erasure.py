from pathlib import Path

from agreegate.storage.tables import metadata
from sqlalchemy import select

from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import InProcess

ID, NAME = "leaver@example.com", "A Departed Colleague"


def test_an_erased_annotator_leaves_no_trace_and_changes_no_estimate(new_database):
    with InProcess(url := new_database()) as api, InProcess(url) as replica:
        project, studio = api.create_project(), LabelStudioSimulator()
        project.post("/annotators", {"annotators": [{"id": ID, "name": NAME}]})
        for number in range(60):
            project.label_item(f"i{number}", **dict.fromkeys((ID, "b"), ("spam", "ham")[number % 2]))
        deliver_webhooks(
            project,
            studio.create_annotation(1, ID, "spam"),
            studio.create_annotation(1, "b", "ham"),
            studio.edit_annotation(2, ID, "spam"),
        )
        rule = {"metric": "peer_kappa", "min": 0.5, "per": "annotator", "only": [ID]}
        project.post("/policies", {"name": "default", "rules": [rule]}, 201)
        deliver_webhooks(project, studio.create_annotation(2, ID, "junk"))
        project.post("/releases", {"name": "blocked"}, 409)
        project.post("/held/settle", {"action": "discard", "matching": {}})
        digest = project.post("/releases", {"name": "1"}, 201)["sha256"]
        project.post("/decisions", {"item": "i0", "label": "ham", "reviewer": NAME}, 201)
        replica_view = project.switch_client(replica.http)
        before = replica_view.get("/agreement")

        alias = project.post("/annotators/erase", {"id": ID})["id"]
        project.upload_file(studio.build_export())
        assert project.label_item("i1", **{ID: "ham"})["unchanged"] == 1
        project.post("/annotators", {"annotators": [{"id": ID, "name": NAME}]})

        assert replica_view.get("/agreement")["metrics"] == before["metrics"]
        assert [annotator["id"] for annotator in replica_view.list_all("/annotators")] == ["b", alias]
        assert [check["scope"] for check in replica_view.get("/gate")["checks"]] == [alias]
        release = replica_view.get("/releases/1")
        assert release["sha256"] == digest
        with api.service.store.database.open_connection() as db:
            stored = str([release, *(db.execute(select(table)).all() for table in metadata.sorted_tables)]).encode()
        if url.startswith("sqlite"):
            stored += b"".join(
                path.read_bytes() for path in Path(url.removeprefix("sqlite:///")).parent.rglob("*") if path.is_file()
            )
        assert ID.encode() not in stored and NAME.encode() not in stored
