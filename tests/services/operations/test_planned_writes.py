"""Previews take no write lock, and writes that are planned on a snapshot stay correct under concurrent commits."""

from concurrent.futures import ThreadPoolExecutor, wait
from importlib import import_module

import pytest
from agreegate.domain.projection import Projection
from agreegate.domain.selection import Filters
from agreegate.services.labels.listing import export_labels
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.project_store import ProjectStore

from tests.support import InProcess

CSV = "item,annotator,label\nx1,a,spam\nx1,d,ham\nx2,a,ham\n"
ACCEPTANCE = {"reviewer": "r", "method": "vote"}
EXCLUSION = {"annotators": [{"id": "c", "excluded": True}]}
# For each request, a function that its planning calls once.
MEASURE_ANNOTATORS = "services.projects.annotator_changes.mask_items_needing_labels"
PLAN_REVERT = "services.labels.revert_plans.plan_absences"
SUGGEST_LABELS = "services.review.bulk_acceptance.compute_digest"
RANK_DISPUTES = "services.review.claims.QueueSlice"
DESCRIBE_PLAN = "services.sampling.plans._describe_plan"
PLAN_DECISIONS = "services.review.decisions.plan_decisions"


@pytest.fixture(scope="module")
def replicas(new_database):
    with InProcess(url := new_database()) as first, InProcess(url) as second:
        yield first, second


@pytest.fixture
def project(replicas):
    project = replicas[0].create_project()
    for item in ("1", "2", "3"):
        project.label_item(item, a="spam", b="spam", c="ham")
    project.upload_file(CSV, format="csv")
    return project


@pytest.fixture
def run_during(monkeypatch, replicas, project):
    """Run the next of ``writes`` on another replica after each call of a function. Return the calls, as a list."""

    def install_hook(function_path, *writes):
        module_name, _, name = f"agreegate.{function_path}".rpartition(".")
        original, calls = getattr(import_module(module_name), name), []

        def call_then_write(*arguments, **options):
            result = original(*arguments, **options)
            calls.append(arguments)
            if len(calls) <= len(writes):
                with monkeypatch.context() as patch:
                    patch.setattr(f"{module_name}.{name}", original)
                    executor.submit(writes[len(calls) - 1], project.switch_client(replicas[1].http)).result(20)
            return result

        monkeypatch.setattr(f"{module_name}.{name}", call_then_write)
        return calls

    with ThreadPoolExecutor(1) as executor:
        yield install_hook


def build_label_write(item, **values_by_annotator):
    return lambda project: project.label_item(item, **values_by_annotator)


def get_final_labels(project):
    return {row["item"]: row["label"] for row in project.list_all("/decisions")}


def claim_items(project, reviewer, limit):
    response = project.post("/disagreements/claim", {"reviewer": reviewer, "limit": limit})
    return [row["item"] for row in response["results"]]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/annotators", EXCLUSION, 200),
        ("/annotators", {"annotators": [{"id": "c", "excluded_from": "2026-01-01"}]}, 200),
        ("/annotators/merge", {"source": "c", "target": "d"}, 200),
        ("/imports/1/revert", {}, 200),
        ("/disagreements/accept", ACCEPTANCE, 200),
        ("/plans", {"size": 1}, 201),
    ],
)
def test_a_dry_run_begins_no_write(project, monkeypatch, path, body, status):
    monkeypatch.delattr(ProjectStore, "begin_write")
    project.post(path, body | {"dry_run": True}, status)


@pytest.mark.parametrize(
    ("function_path", "path", "body", "status"),
    [
        (MEASURE_ANNOTATORS, "/annotators", EXCLUSION, 200),
        (MEASURE_ANNOTATORS, "/annotators/merge", {"source": "c", "target": "d"}, 200),
        (PLAN_REVERT, "/imports/1/revert", {}, 200),
        (SUGGEST_LABELS, "/disagreements/accept", ACCEPTANCE, 200),
        (DESCRIBE_PLAN, "/plans", {"size": 1}, 201),
    ],
)
def test_an_unrelated_write_commits_during_planning_and_the_plan_is_kept(
    project, replicas, run_during, function_path, path, body, status
):
    position = project.get("")["position"]
    calls = run_during(function_path, build_label_write("new", a="ham", newcomer="ham"))

    assert project.post(path, body, status)["position"] == position + 2

    assert len(calls) == 1
    assert project.get_current_labels()["new", "newcomer"] == "ham"
    assert project.list_all("/labels") == project.switch_client(replicas[1].http).list_all("/labels")


def test_a_merge_moves_labels_that_arrive_during_every_attempt(project, run_during):
    writes = build_label_write("4", c="ham"), build_label_write("1", d="spam")
    calls = run_during(MEASURE_ANNOTATORS, *writes)

    assert project.post("/annotators/merge", {"source": "c", "target": "d"})["labels"] == 4

    labels = {item: label for (item, annotator), label in project.get_current_labels().items() if annotator == "d"}
    assert (len(calls), labels) == (3, {"1": "spam", "2": "ham", "3": "ham", "4": "ham", "x1": "ham"})
    assert "c" not in {annotator for _, annotator in project.get_current_labels()}


def test_an_exclusion_counts_a_concurrent_label(project, run_during):
    calls = run_during(MEASURE_ANNOTATORS, build_label_write("4", c="ham"))
    assert (project.post("/annotators", EXCLUSION)["labels"], len(calls)) == (4, 1)


def test_a_new_annotator_does_not_take_the_code_of_a_concurrent_one(project, run_during):
    run_during(MEASURE_ANNOTATORS, build_label_write("4", human="ham"))
    project.post("/annotators", {"annotators": [{"id": "judge", "kind": "model"}]})
    kinds = {row["id"]: row["kind"] for row in project.list_all("/annotators")}
    assert (kinds["human"], kinds["judge"]) == ("human", "model")


def test_an_update_does_not_restore_a_concurrently_erased_name(project, run_during):
    project.post("/annotators", {"annotators": [{"id": "c", "name": "Full Name"}]})
    run_during(MEASURE_ANNOTATORS, lambda other: other.post("/annotators/erase", {"id": "c"}))
    project.post("/annotators", EXCLUSION)
    assert {row["name"] for row in project.list_all("/annotators")} == {None}


@pytest.mark.parametrize(
    ("item", "annotator", "label"),
    [("x1", "a", "ham"), ("x1", "a", "spam"), ("x2", "b", "ham"), ("1", "d", "ham")],
    ids=["an edit", "an unchanged label", "an imported item", "an imported annotator"],
)
def test_a_revert_keeps_a_concurrent_label(project, run_during, item, annotator, label):
    expected = {key: value for key, value in project.get_current_labels().items() if not key[0].startswith("x")}
    expected[item, annotator] = label
    run_during(PLAN_REVERT, build_label_write(item, **{annotator: label}))

    project.post("/imports/1/revert", {})

    assert project.get_current_labels() == expected
    assert project.get("")["items"] == len({item for item, _ in expected})
    assert {row["id"] for row in project.list_all("/annotators")} == {annotator for _, annotator in expected}


def test_a_revert_keeps_a_concurrent_text(project, run_during):
    project.upload_file("item,annotator,label,text\n1,e,ham,imported\n2,e,ham,imported\n", format="csv")
    items = {"items": [{"item": "1", "text": "concurrent"}]}
    run_during("services.labels.revert_plans.find_restored_texts", lambda other: other.post("/items", items))

    project.post("/imports/2/revert", {})

    texts = {row["item"]: row["text"] for row in project.list_all("/labels")}
    assert (texts["1"], texts["2"]) == ("concurrent", None)


def test_an_undo_leaves_a_concurrent_decision_and_keeps_a_relabelled_item_frozen(project, run_during):
    position = project.post("/disagreements/accept", ACCEPTANCE)["position"]

    def decide_and_label(other):
        other.post("/decisions", {"item": "1", "label": "ham", "reviewer": "other"}, 201)
        other.label_item("2", a="ham")

    run_during("services.review.decisions.mark_unfreezing", decide_and_label)
    receipt = project.post("/decisions/undo", {"reviewer": "r", "position": position})

    assert (receipt["undone"], receipt["unfrozen"], receipt["superseded"]) == (2, 1, 1)


def test_only_one_of_two_concurrent_reverts_succeeds(project, run_during):
    run_during(PLAN_REVERT, lambda other: other.post("/imports/1/revert", {}))
    assert "already reverted" in project.post("/imports/1/revert", {}, 409)["detail"]


def test_acceptance_follows_a_concurrent_label_and_skips_a_concurrent_claim(project, run_during):
    def claim_dispute(other):
        other.post("/disagreements/claim?item=2", {"reviewer": "other"})

    run_during(SUGGEST_LABELS, build_label_write("1", a="ham"), claim_dispute)
    project.post("/disagreements/accept", ACCEPTANCE)
    assert get_final_labels(project) == {"1": "ham", "3": "spam"}


def test_a_concurrent_label_invalidates_a_confirmed_acceptance(project, run_during):
    digest = project.post("/disagreements/accept", ACCEPTANCE | {"dry_run": True})["digest"]
    run_during(SUGGEST_LABELS, build_label_write("1", a="ham"))
    project.post("/disagreements/accept", ACCEPTANCE | {"if_digest": digest}, 409)
    assert get_final_labels(project) == {}


def test_a_concurrent_label_fails_the_precondition_of_a_batch(project, run_during):
    row = {"item": "1", "label": "ham", "reviewer": "r", "if_unchanged_since": project.get("")["position"]}
    run_during(PLAN_DECISIONS, build_label_write("1", a="ham"))
    assert project.post("/decisions/batch", {"decisions": [row]}, 409)["conflicts"][0]["changed"] == "labels"


def test_claims_pass_over_concurrently_claimed_and_decided_disputes(project, run_during):
    queue = [row["item"] for row in project.list_all("/disagreements")]

    def claim_and_decide(other):
        assert claim_items(other, "other", 1) == queue[:1]
        other.post("/decisions", {"item": queue[1], "label": "ham", "reviewer": "other"}, 201)

    calls = run_during(RANK_DISPUTES, claim_and_decide)

    assert claim_items(project, "r", 2) == queue[2:]
    assert [isinstance(arguments[0], ProjectWriter) for arguments in calls] == [False]


def test_a_decision_on_an_unlabelled_question_builds_no_counts(replicas, monkeypatch):
    questions = [{"name": name, "scale": "nominal", "categories": ["spam", "ham"]} for name in ("first", "second")]
    project = replicas[0].create_project(questions=questions)
    for version in ("v2", "v3"):
        project.post("/guidelines", {"version": version}, 201)
    project.label_item("1", {"question": "first", "guideline": "v2"}, a="spam")
    monkeypatch.delattr(Projection, "get_label_counts")

    decision = project.post("/decisions", {"item": "1", "question": "second", "label": "ham", "reviewer": "r"}, 201)

    assert decision["guideline"] == "v2"


def test_only_a_large_projects_workbook_waits_for_a_heavy_job_and_its_download_holds_no_slot(replicas, project):
    store = replicas[0].service.store
    with ThreadPoolExecutor(1) as executor:
        with store.heavy_jobs.admit_job(2**20):
            assert b"".join(executor.submit(export_labels, store, project.slug, Filters(), "xlsx").result(20))
            project.post("/items", {"items": [{"item": f"unlabelled-{index}"} for index in range(21_000)]})
            assert b"x1" in b"".join(executor.submit(export_labels, store, project.slug, Filters(), "csv").result(20))
            workbook = executor.submit(export_labels, store, project.slug, Filters(), "xlsx")
            assert wait([workbook], timeout=0.2).not_done
        first_chunk = next(filter(None, chunks := workbook.result(20)))
    project.post("/imports/1/revert", {})
    assert b"".join((first_chunk, *chunks)).startswith(b"PK")


def test_concurrent_plans_draw_different_items(project, run_during):
    project.post("/items", {"items": [{"item": f"unlabelled-{index}"} for index in range(2)]})
    run_during(DESCRIBE_PLAN, lambda other: other.post("/plans", {"size": 1, "seed": 1, "annotators": ["a", "b"]}, 201))

    assert project.post("/plans", {"size": 1, "seed": 1}, 201)["id"] == 2

    first, second = (project.list_all(f"/plans/{id}/tasks")[0]["item"] for id in (1, 2))
    assert first != second
