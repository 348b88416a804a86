from concurrent.futures import ThreadPoolExecutor

from tests.support import InProcess, wait_until


def claim_items(project, reviewer, **options):
    return [row["item"] for row in project.post("/disagreements/claim", {"reviewer": reviewer, **options})["results"]]


def test_reviewers_on_two_replicas_never_get_the_same_item(api, project):
    project.send_cross_table({("spam", "ham"): 60})
    with InProcess(api.database_url) as other, ThreadPoolExecutor(12) as pool:
        replicas = (project, project.switch_client(other.http))
        claims = list(pool.map(lambda index: claim_items(replicas[index % 2], f"r{index}", limit=5), range(12)))

    assert len({item for items in claims for item in items}) == 60


def test_a_repeated_request_renews_a_claim_and_a_decision_releases_it(project):
    project.send_cross_table({("spam", "ham"): 4})
    assert claim_items(project, "one", limit=2) == claim_items(project, "one", limit=2) == ["item-0", "item-1"]
    holders = [row["claim"] and row["claim"]["reviewer"] for row in project.list_all("/disagreements")]
    assert holders == ["one", "one", None, None]

    for label in ("spam", None):
        project.post("/decisions", {"item": "item-0", "label": label, "reviewer": "two"}, 201)
    assert claim_items(project, "two") == ["item-0", "item-2", "item-3"]


def test_a_claim_expires_or_can_be_released(project):
    project.send_cross_table({("spam", "ham"): 2})
    assert claim_items(project, "one", limit=1) == ["item-0"]
    assert claim_items(project, "two", minutes=0.002) == ["item-1"]

    assert wait_until(lambda: claim_items(project, "three")) == ["item-1"]
    assert project.post("/disagreements/unclaim", {"reviewer": "one"}) == {"ended": 1}
    assert claim_items(project, "four") == ["item-0"]


def test_a_claim_applies_the_filters_and_does_not_advance_the_position(project):
    project.label_item("web", {"strata": {"source": "web"}}, a="spam", b="ham")
    position = project.label_item("app", {"strata": {"source": "app"}}, a="spam", b="ham")["position"]

    claimed = project.post("/disagreements/claim?stratum=source:app", {"reviewer": "r"})

    assert [row["item"] for row in claimed["results"]] == ["app"]
    assert project.get("")["position"] == position
