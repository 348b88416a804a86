"""Every finding and confusion link opens exactly the items that it counts."""

import html
import re
from itertools import combinations
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.gating import publish_guideline

CATEGORIES = ("billing", "refund", "shipping", "other")


def send_items(project, labels_by_item, **fields):
    """``labels_by_item`` maps each item id to its label values by annotator."""
    project.send_labels(
        [
            {"item": item, "annotator": annotator, "label": value, **fields}
            for item, labels in labels_by_item.items()
            for annotator, value in labels.items()
        ]
    )
    return labels_by_item


def build_items(pattern_counts, prefix="item"):
    patterns = [pattern for pattern, item_count in pattern_counts for _ in range(item_count)]
    return {
        f"{prefix}-{index}": {name: value for name, value in zip("abcd", pattern, strict=False) if value is not None}
        for index, pattern in enumerate(patterns)
    }


def list_linked_items(visitor, url):
    page = visitor.get(f"{html.unescape(url)}&limit=1000")
    return set(re.findall(r'<td class="wordy">(.*?)</td>', page.text))


def get_finding_items(visitor, project, page=""):
    """Return the items of each finding's link by heading, after checking their number against the finding's text."""
    pattern = r'<b>([^<]*)</b><p class="soft">([^<]*)<a class="whole" href="([^"]*/items[^"]*)"'
    items_by_heading = {}
    for heading, detail, url in re.findall(pattern, visitor.get(f"/p/{project.slug}/{page}").text):
        items = items_by_heading[html.unescape(heading)] = list_linked_items(visitor, url)
        assert f" {len(items)} items" in detail, heading
    return items_by_heading


def filter_items(labels_by_item, predicate):
    return {item for item, labels in labels_by_item.items() if predicate(labels)}


@pytest.mark.parametrize("annotator_count", [2, 3])
@pytest.mark.parametrize("scale", ["nominal", "multilabel"])
def test_each_confusion_link_opens_the_items_that_it_counts(site, admin, scale, annotator_count):
    values = CATEGORIES if scale == "nominal" else (["billing"], [], ["refund", "other"], ["other"])
    billing, refund, shipping, other = values
    patterns = [((billing, refund, refund), 12), ((refund, billing, None), 12), ((shipping, other, shipping), 15)]
    patterns += [((value,) * 3, 10) for value in values]
    project = site.create_project(*CATEGORIES, scale=scale)
    items = send_items(project, build_items([(pattern[:annotator_count], count) for pattern, count in patterns]))
    value_by_cell = {value if scale == "nominal" else "|".join(value) or "[]": value for value in values}

    page = admin.get(f"/p/{project.slug}/confusion").text

    cells = re.findall(r'<a href="([^"]*row=[^"]*)">(\d+)</a>', page)
    assert len(cells) == (7 if annotator_count == 2 else 8)
    for url, count in cells:
        query = parse_qs(urlsplit(html.unescape(url)).query)
        row, column = value_by_cell[query["row"][0]], value_by_cell[query["column"][0]]
        matches = [(row, column)] if annotator_count == 2 else [(row, column), (column, row)]
        expected = {item for item in items if any(pair in matches for pair in combinations(items[item].values(), 2))}
        assert list_linked_items(admin, url) == expected and len(expected) == int(count)
    ranking = re.findall(r'<a href="([^"]*pair=[^"]*)">.*?Items: (\d+)', page)
    assert [(list_linked_items(admin, url), int(count)) for url, count in ranking] == [
        ({f"item-{index}" for index in range(24)}, 24),
        ({f"item-{index}" for index in range(24, 39)}, 15),
    ]


@pytest.mark.parametrize("page", ["", "diagnosis"])
@pytest.mark.parametrize("annotator_count", [2, 3])
def test_stratum_and_category_findings_open_their_items_even_if_decided(site, admin, annotator_count, page):
    project = site.create_project(*CATEGORIES)
    agreeing = [((value,) * annotator_count, 20) for value in CATEGORIES]
    confused = [
        (("billing", "refund", "refund")[:annotator_count], 20),
        (("refund", "billing", "billing")[:annotator_count], 20),
        (("other",) * annotator_count, 10),
    ]
    send_items(project, build_items(agreeing, "web"), strata={"source": "web"})
    email = send_items(project, build_items(confused, "email"), strata={"source": "email"})
    project.post("/decisions", {"item": "email-0", "label": "refund", "reviewer": "r"}, 201)

    items = get_finding_items(admin, project, page)

    assert items["Agreement is clearly lower where source is 'email'."] == set(email)
    assert items["'billing' and 'refund' are confused most often."] == {f"email-{index}" for index in range(40)}


@pytest.mark.parametrize("annotator_count", [2, 3])
def test_a_swap_finding_opens_its_items(site, admin, annotator_count):
    patterns = [(("billing", "refund", "refund"), 20), (("refund", "billing", "billing"), 20)]
    patterns += [(("billing",) * 3, 2), (("other",) * 3, 30), (("shipping",) * 3, 30)]
    project = site.create_project(*CATEGORIES)
    send_items(project, build_items([(pattern[:annotator_count], count) for pattern, count in patterns]))

    (items,) = (items for heading, items in get_finding_items(admin, project).items() if "wrong way round" in heading)

    assert items == {f"item-{index}" for index in range(42)}


def test_a_weak_annotator_finding_opens_their_items_under_their_id_and_name(site, admin):
    patterns = [((value, value, value, other), 6) for value in CATEGORIES for other in CATEGORIES]
    project = site.create_project(*CATEGORIES)
    items = send_items(project, build_items(patterns + [((value,) * 3, 5) for value in CATEGORIES]))
    project.post("/annotators", {"annotators": [{"id": "d", "name": "Lin"}]})

    linked = get_finding_items(admin, project)["'d' (Lin) agrees clearly less than the others do."]

    assert linked == filter_items(items, lambda labels: "d" in labels)
    for page in ("pairs", "scorecards"):
        assert "d (Lin)" in admin.get(f"/p/{project.slug}/{page}").text.partition("<tbody>")[2]


@pytest.mark.parametrize("annotator_count", [2, 3])
def test_a_disputed_label_finding_omits_items_that_are_disputed_only_on_other_labels(site, admin, annotator_count):
    patterns = [((["billing"], [], []), 20), ((["billing"], ["billing", "other"], ["billing"]), 5)]
    patterns += [(([value],) * 3, 20) for value in CATEGORIES]
    project = site.create_project(*CATEGORIES, scale="multilabel")
    send_items(project, build_items([(pattern[:annotator_count], count) for pattern, count in patterns]))

    items = get_finding_items(admin, project)["'billing' is the label most often ticked by some and not by others."]

    assert items == {f"item-{index}" for index in range(20)}


def test_the_overviews_links_keep_its_scope_and_leave_out_relabelled_items(site, admin):
    project = site.create_project(*CATEGORIES)
    patterns = [(("billing", "refund"), 8), *(((value, value), 10) for value in CATEGORIES)]
    web = {"strata": {"source": "web"}}
    send_items(project, build_items(patterns, "relabelled"), **web)
    publish_guideline(project)
    for prefix, fields in {
        "relabelled": web,
        "kept": web,
        "early": web | {"labeled_at": "2026-01-05T00:00:00Z"},
        "omitted": {"strata": {"source": "email"}},
    }.items():
        send_items(project, build_items(patterns, prefix), guideline="v2", **fields)
    scope = "?omit=source:email&from=2026-02-01"

    (items,) = get_finding_items(admin, project, scope).values()

    assert items == {f"kept-{index}" for index in range(8)}
    (url,) = re.findall(r'href="([^"]*)">Full diagnosis', admin.get(f"/p/{project.slug}/{scope}").text)
    assert "Items with two labels 48 " in admin.get_text(html.unescape(url))
    (finding,) = project.get("/findings", omit="source:email", first_from="2026-02-01", fresh_only=True)["results"][:1]
    assert {row["item"] for row in project.list_all("/agreement/items", **finding["item_filter"])} == items
    assert {row["item"] for row in project.list_all("/disagreements", **finding["filter"])} == items


@pytest.mark.parametrize(
    "query", [{"row": "spam"}, {"pair": "spam"}, {"gave": "spam"}, {"disputed": "eggs"}, {"omit": "source:typo"}]
)
def test_an_incomplete_or_unknown_item_filter_is_rejected(site, query):
    site.create_project().get("/agreement/items", 422, **query)
