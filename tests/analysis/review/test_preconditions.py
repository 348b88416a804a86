from concurrent.futures import ThreadPoolExecutor

from tests.support import InProcess, parse_response


def build_decision(label, reviewer, position=None, item="item-0"):
    return {"item": item, "label": label, "reviewer": reviewer, "if_unchanged_since": position}


def test_one_of_several_concurrent_conditional_decisions_is_stored(api, project):
    position = project.send_cross_table({("spam", "ham"): 1})["position"]
    with InProcess(api.database_url) as other, ThreadPoolExecutor(6) as pool:
        replicas = (project, project.switch_client(other.http))

        def post_decision(index):
            return replicas[index % 2].request("POST", "/decisions", json=build_decision("ham", f"r{index}", position))

        responses = list(pool.map(post_decision, range(6)))

    assert sorted(response.status_code for response in responses) == [201] + [409] * 5
    (decision,) = project.list_all("/decisions")
    problem = next(response.json() for response in responses if response.status_code == 409)
    assert [(row["changed"], row["decision"]) for row in problem["conflicts"]] == [("decision", decision)]
    project.post("/decisions", build_decision("spam", "lead", problem["position"]), 201)


def test_a_changed_label_rejects_the_whole_batch_and_other_items_do_not_conflict(project):
    position = project.send_cross_table({("spam", "ham"): 2})["position"]
    project.label_item("item-1", c="ham")
    rows = [build_decision("spam", "lead", position, item) for item in ("item-0", "item-1")]

    (conflict,) = project.post("/decisions/batch", {"decisions": rows}, 409)["conflicts"]

    assert (conflict["item"], conflict["changed"], conflict["decision"]) == ("item-1", "labels", None)
    assert [row["label"] for row in conflict["labels"]] == ["spam", "ham", "ham"]
    assert project.list_all("/decisions") == []
    project.post("/decisions", rows[0], 201)


def test_a_label_under_a_later_version_conflicts(project):
    position = project.send_cross_table({("spam", "ham"): 1})["position"]
    project.post("/guidelines", {"version": "v2"}, 201)
    project.label_item("item-0", a="ham")

    project.post("/decisions", build_decision("spam", "lead", position) | {"guideline": "v1"}, 409)


def test_a_future_position_is_invalid(project):
    position = project.send_cross_table({("spam", "ham"): 1})["position"]
    problem = project.post("/decisions", build_decision("spam", "lead", position + 1), 422)
    assert problem["errors"][0]["pointer"] == "/if_unchanged_since"


def test_two_tokens_with_one_name_do_not_share_claims(api, project):
    project.send_cross_table({("spam", "ham"): 2})
    tokens = [parse_response(api.http.post("/tokens", json={"role": "review", "name": "li"}), 201) for _ in range(2)]
    first, second = (project.switch_client(api.as_token(token["token"])) for token in tokens)
    body = {"reviewer": "li"}

    claimed = [client.post("/disagreements/claim", body | {"limit": 1})["results"] for client in (first, second)]

    assert [rows[0]["item"] for rows in claimed] == ["item-0", "item-1"]
    assert second.post("/disagreements/unclaim", body) == {"ended": 1}
    assert project.post("/disagreements/unclaim", body) == {"ended": 1}  # an administrator matches by name


def test_acceptance_is_bound_to_the_options_and_result_of_its_dry_run(project):
    project.send_cross_table({("spam", "spam", "ham"): 2})
    body = {"reviewer": "lead", "method": "vote"}
    preview = project.post("/disagreements/accept", body | {"dry_run": True})
    assert [(row["item"], row["label"]) for row in preview["decisions"]] == [("item-0", "spam"), ("item-1", "spam")]
    body["if_digest"] = preview["digest"]

    project.post("/disagreements/accept", body | {"min_probability": 0.6}, 409)
    project.label_item("item-1", a="ham")
    project.post("/disagreements/accept", body, 409)
    assert project.list_all("/decisions") == []

    project.label_item("item-1", a="spam")
    assert project.post("/disagreements/accept", body)["accepted"] == 2
