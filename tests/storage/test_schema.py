import pytest
from agreegate.storage.database import Database
from agreegate.storage.migration import migrate_database
from agreegate.storage.tables import metadata
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text


def test_the_migrations_build_the_tables_that_the_code_declares(api):
    with api.service.store.database.open_connection() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_an_analyst_can_read_current_labels_by_name(api, project):
    project.label_item("one", a="spam", b="spam", c="spam")
    project.label_item("one", b="ham", c=None)

    with api.service.store.database.open_connection() as db:
        query = text("SELECT item, annotator, label FROM current_labels WHERE project = :slug ORDER BY annotator")
        assert db.execute(query, {"slug": project.slug}).all() == [("one", "a", "spam"), ("one", "b", "ham")]


def test_special_characters_survive_a_bulk_insert_and_a_reload(api, project):
    ids = [f'{number} "quoted", \\N\r\n\t标签 😀' for number in range(300)]
    project.send_labels([{"item": id, "annotator": "a", "label": "ham", "text": id, "group": id} for id in ids])
    position = project.label_item("last", a="ham")["position"]

    rows = project.list_all("/labels", as_of=position - 1)
    assert [(row["item"], row["text"], row["group"]) for row in rows] == [(id, id, id) for id in ids]


def test_all_revisions_share_one_transaction(new_database, monkeypatch):
    database, upgrade = Database(new_database()), command.upgrade

    def upgrade_and_fail(*arguments):
        upgrade(*arguments)
        raise InterruptedError

    monkeypatch.setattr(command, "upgrade", upgrade_and_fail)
    with pytest.raises(InterruptedError):
        migrate_database(database)

    assert inspect(database.engine).get_table_names() == []
