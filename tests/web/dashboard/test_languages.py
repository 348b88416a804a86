import re

import pytest
from agreegate.core.messages import Message, format_count, join_messages
from agreegate.web.dashboard.i18n import translate_message, use_language

from tests.web.dashboard.messages import extract_page_ids, extract_service_ids, read_catalog
from tests.web.dashboard.visiting import DashboardClient, extract_text


def list_placeholders(message):
    return sorted(re.findall(r"%\(\w+\)\w|\{\d+\}", message))


@pytest.mark.parametrize(("domain", "extract_ids"), [("pages", extract_page_ids), ("service", extract_service_ids)])
def test_catalog_translates_exactly_the_messages_in_the_source(domain, extract_ids):
    catalog = read_catalog(domain)

    assert catalog.keys() == extract_ids()
    for message_id, translation in catalog.items():
        assert translation and list_placeholders(message_id) == list_placeholders(translation), message_id


def test_nested_messages_are_translated_and_user_text_is_not():
    user_text = "No item has two counted labels."
    message = join_messages([Message(user_text), Message(t"{user_text} {'{0}'}"), format_count(2, "unknown noun")])

    with use_language("zh"):
        assert translate_message(message) == f"还没有样本获得两个有效标签。 {user_text} {{0}} 2 unknown nouns"


def test_the_browsers_language_is_used_until_another_is_chosen(site):
    visitor = DashboardClient(site, None, **{"Accept-Language": "fr, zh-TW;q=0.9, en;q=0.8"})
    assert "访问令牌" in visitor.get_text("/signin")
    assert "Access token" in visitor.get_text("/language/en", next="/signin")


def test_a_bad_row_is_explained_in_chinese(site):
    visitor, file = (
        DashboardClient(site, **{"Accept-Language": "zh"}),
        ("a.csv", b"item,annotator,label\n1,a,spam\n1,b,eggs\n"),
    )
    shown = extract_text(visitor.post(f"/p/{site.create_project().slug}/imports", status=422, files={"files": file}))
    assert "a.csv 第 3 行： 有 1 行无效，因此没有保存任何数据。'eggs' 不是 'label' 的类别" in shown
