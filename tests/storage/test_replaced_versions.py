import copy

from agreegate.ingest.connectors.history import History
from agreegate.services.connectors.history_restoration import restore_histories
from agreegate.storage import tool_rows
from agreegate.storage.item_texts import find_restored_texts, restore_texts
from agreegate.storage.tables import replaced_tool_rows, tool_histories, tool_links
from sqlalchemy import select

from tests.studio import LabelStudioSimulator, deliver_webhooks


def read_texts(api, project, as_of=None):
    with api.service.store.get_snapshot(project.slug, as_of) as snapshot:
        texts = snapshot.get_texts(range(len(snapshot.projection.items)))
        return {snapshot.projection.items[item]: text for item, text in texts.items()}


def set_texts(project, **texts):
    return project.post("/items", {"items": [{"item": item, "text": text} for item, text in texts.items()]})["position"]


def read_rows(api, project, table):
    with api.service.store.get_snapshot(project.slug) as snapshot:
        query = select(table).filter_by(project_id=snapshot.id).order_by(*table.primary_key)
        return snapshot.db.execute(query).all()


def restore_versions(api, project, restore, position, ignored, *arguments):
    with api.service.store.begin_write(project.slug) as writer:
        result = restore(writer, position, ignored | {position}, *arguments)
        ignored |= {position, writer.take_position()}
    return result


def revert_texts(writer, position, ignored):
    restore_texts(writer, texts := find_restored_texts(writer, position, ignored, {}))
    return len(texts)


def test_an_earlier_position_has_the_texts_of_that_time(api, project):
    untitled = project.label_item("i1", a="spam")["position"]
    first, second = set_texts(project, i1="first"), set_texts(project, i1="second")
    set_texts(project, i1="third")
    texts = [read_texts(api, project, position) for position in (untitled, first, second, None)]
    assert texts == [{}, {"i1": "first"}, {"i1": "second"}, {"i1": "third"}]


def test_restoring_texts_keeps_later_writes_and_skips_reverted_ones(api, project):
    set_texts(project, i1="original", i2="original")
    first, second = set_texts(project, i1="first", i2="first", i3="first"), set_texts(project, i2="second")
    ignored = set()
    assert restore_versions(api, project, revert_texts, first, ignored) == 2
    assert read_texts(api, project) == {"i1": "original", "i2": "second"}
    assert restore_versions(api, project, revert_texts, second, ignored) == 1
    assert read_texts(api, project) == {"i1": "original", "i2": "original"}
    assert read_texts(api, project, second) == {"i1": "first", "i2": "second", "i3": "first"}


def test_restoring_an_import_gives_back_the_earlier_histories_and_links(api, project):
    studio = LabelStudioSimulator()
    deliver_webhooks(project, studio.create_annotation(1, "a", "spam"))
    expected = [read_rows(api, project, table) for table in (tool_histories, tool_links)]
    studio.edit_annotation(1, "a", "ham")
    studio.create_annotation(2, "b", "ham")
    position = project.upload_file(studio.build_export())["position"]
    assert restore_versions(api, project, restore_histories, position, set()) == {}
    assert [read_rows(api, project, table) for table in (tool_histories, tool_links)] == expected


def test_restoring_an_import_keeps_later_webhooks_and_the_links_that_they_need(api):
    project, control, studio = api.create_project(), api.create_project(), LabelStudioSimulator()
    studio.create_annotation(1, "a", "spam")
    studio.create_annotation(1, "b", "spam")
    position = project.upload_file(studio.build_export())["position"]
    webhooks = [studio.edit_annotation(1, "a", "ham"), studio.create_annotation(1, "c", "ham")]
    deliver_webhooks(project, *webhooks)
    deliver_webhooks(control, *copy.deepcopy(webhooks))
    assert restore_versions(api, project, restore_histories, position, set()) == {"label-studio": ["1"]}

    def describe_state(project):
        history = History.from_json(read_rows(api, project, tool_histories)[0].state)
        revisions = {uid: record.revisions for uid, record in history.records.items()}
        links = [(link.key, link.item) for link in read_rows(api, project, tool_links)]
        return revisions, sorted(history.ratings), history.exports, links

    assert describe_state(project) == describe_state(control)


def test_replaced_histories_take_linear_space_and_survive_an_erasure(api, project):
    studio, states = LabelStudioSimulator(), []
    deliver_webhooks(project, studio.create_annotation(1, "leaver", "spam"))
    for index in range(30):
        states.append(read_rows(api, project, tool_histories)[0].state)
        deliver_webhooks(project, studio.edit_annotation(1, "leaver", ("ham", "spam")[index % 2]))
    delta_bytes = sum(len(row.delta or b"") for row in read_rows(api, project, replaced_tool_rows))
    assert delta_bytes < len(states[-1])

    alias = project.post("/annotators/erase", {"id": "leaver"})["id"]
    with api.service.store.begin_write(project.slug) as writer:
        ((_, chains),) = tool_rows.iterate_chains(writer, tool_histories)
    assert [write.before for write in chains["1"]] == [None, *(state.replace("leaver", alias) for state in states)]
