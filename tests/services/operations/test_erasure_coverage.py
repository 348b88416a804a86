from agreegate.storage import tool_rows
from agreegate.storage.tables import metadata, tool_histories
from sqlalchemy import select

from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import parse_response

ID, SECOND_ID = "leaver@example.com", "second-login"

# The test below puts the id into each of these.
ERASED_TABLES = {
    "annotators",
    "annotator_details",
    "annotator_corrections",
    "claims",
    "commits",
    "decisions",
    "held",
    "imports",
    "operations",
    "plans",
    "policies",
    "replaced_tool_rows",
    "tool_histories",
}
# These refer to annotators only by their codes, or not at all.
TABLES_WITHOUT_IDS = {
    *("guidelines", "questions", "categories", "answers", "items", "item_texts", "replaced_texts", "item_facts"),
    *("labels", "unchanged_rows", "tool_settings", "tool_links", "feeds", "skips", "plan_items", "project_summaries"),
    *("blocked_releases", "alert_targets", "alerts", "staged_writes"),
}
PUBLISHED_TABLES = {"releases", "release_pieces"}  # fingerprinted; they keep the actors and reasons of corrections
DRAINED_TABLES = {"queued_deliveries"}  # erasure applies their rows, which deletes them
ACCESS_TABLES = {"tokens", "user_roles"}  # erasure does not change who may sign in


def list_project_tables():
    return [table for table in metadata.sorted_tables if "project_id" in table.c]


def find_tables_with_ids(api, project):
    with api.service.store.begin_write(project.slug) as writer:
        contents = {
            table.name: str([*map(tuple, writer.db.execute(select(table).filter_by(project_id=writer.id)))])
            for table in list_project_tables()
        }
        contents["replaced_tool_rows"] = str(list(tool_rows.iterate_chains(writer, tool_histories)))
    return {name for name, content in contents.items() if ID in content or SECOND_ID in content} - ACCESS_TABLES


def test_every_project_table_is_classified_for_erasure():
    expected = ERASED_TABLES | TABLES_WITHOUT_IDS | PUBLISHED_TABLES | DRAINED_TABLES | ACCESS_TABLES
    assert {table.name for table in list_project_tables()} == expected


def test_erasure_removes_a_person_and_their_merged_ids_from_every_table(api, project):
    token = parse_response(api.http.post("/tokens", json={"role": "admin", "project": project.slug, "name": ID}), 201)
    leaver, studio = project.switch_client(api.as_token(token["token"])), LabelStudioSimulator()
    for index in range(4):
        leaver.label_item(f"i{index}", **{ID: "spam", "b": "ham"})
    leaver.label_item("single", b="spam")
    files = {"file": (f"labels_{ID}.csv", f"item,annotator,label\nj,{SECOND_ID},ham\n".encode())}
    parse_response(leaver.request("POST", "/imports", files=files))
    reverted_id = leaver.upload_file(b"item,annotator,label\nk,b,ham\n")["import_id"]
    leaver.post(f"/imports/{reverted_id}/revert", {"reason": f"Sent by {ID}."})
    webhooks = [studio.create_annotation(1, ID, "spam"), studio.edit_annotation(1, ID, "ham")]
    deliver_webhooks(leaver, *webhooks, studio.create_annotation(2, ID, "junk"))
    leaver.post("/decisions", {"item": "i0", "label": "ham", "reviewer": ID}, 201)
    leaver.post("/disagreements/claim", {"reviewer": ID})
    leaver.post("/plans", {"size": 1, "annotators": [ID, "b"]}, 201)
    rule = {"metric": "peer_kappa", "min": 0.5, "per": "annotator", "only": [ID]}
    leaver.post("/policies", {"name": "default", "rules": [rule]}, 201)
    parse_response(leaver.request("PATCH", "", json={"name": "Renamed"}))
    leaver.post("/annotators/merge", {"source": SECOND_ID, "target": ID})
    leaver.post("/annotators", {"annotators": [{"id": ID, "excluded": True, "reason": f"{ID} has left"}]})
    assert find_tables_with_ids(api, project) == ERASED_TABLES

    alias = project.post("/annotators/erase", {"id": SECOND_ID})["id"]
    assert find_tables_with_ids(api, project) == set()
    assert project.list_all("/activity", operation="annotators.erase")[0]["summary"] == {"annotators": [alias]}
    project.label_item("later", **{SECOND_ID: "spam"})
    assert [event["annotator"] for event in project.list_all("/items/history", item="later")] == [alias]
