"""Narrowed and waived releases: what the record, the card and the bundle disclose, and what `verify` recomputes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core import timestamps
from agreegate.services.releases import creation

from tests.analysis.releases.test_bundles import edit_record
from tests.gating import (
    ALPHA,
    GOOD,
    build_pair_counts,
    download_file,
    list_bundle_errors,
    pack_bundle,
    post_decision,
    post_policy,
    post_release,
    publish_guideline,
    read_final_rows,
    unpack_bundle,
)
from tests.ingest.connectors.test_label_studio import post_sync
from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import InProcess, parse_response

RANDOM = {(*response_pattern, third): 10 for response_pattern in build_pair_counts(2, 2) for third in ("spam", "ham")}
UNANIMOUS = {("spam",) * 3: 200, ("ham",) * 3: 200}
WEEK_WAIVER = {"cause": "weak_period", "scope": "2026-W16", "question": None, "reason": "<b>Order</b> | 41"}


def get_card(project):
    return download_file(project, "card.md").decode()


def get_files(project):
    return unpack_bundle(download_file(project, "bundle.zip"))


def verify_forgery(files):
    return " ".join(list_bundle_errors(pack_bundle(files, update_digests=True)))


@pytest.fixture
def bad_week(project):
    project.send_cross_table(UNANIMOUS, "good", labeled_at="2026-04-21T09:30:00Z", strata={"site": "a"})
    project.send_cross_table(RANDOM, "bad", labeled_at="2026-04-14T09:30:00Z", strata={"site": "a"})
    return project


@pytest.fixture
def waived_files(bad_week):
    post_policy(bad_week, ALPHA, waivers=[WEEK_WAIVER])
    post_release(bad_week)
    return get_files(bad_week)


@pytest.mark.parametrize(
    "scope", [{"from": "2026-04-20"}, {"from": "2026-04-21T09:30:00Z", "to": "2026-04-21T09:30:01Z"}]
)
def test_dates_narrow_the_checks_the_rows_and_the_evidence(bad_week, scope):
    assert [check["cause"] for check in post_release(bad_week, status=409)["checks"] if check["cause"]] == [
        "weak_period"
    ]

    record = post_release(bad_week, **scope)

    assert {row["item"].split("-")[0] for row in read_final_rows(bad_week)} == {"good"}
    assert record["rows"] == record["checks"][0]["items"] == 400
    assert b"bad-" not in b"".join(get_files(bad_week).values())
    assert f"items first labelled from {record['scope']['from']}" in get_card(bad_week)
    assert list_bundle_errors(download_file(bad_week, "bundle.zip"), record["fingerprint"]) == []


@pytest.mark.parametrize(("omit", "strata"), [("site:b", {"site": "b"}), ("site:", {})])
def test_an_omitted_stratum_is_not_released(project, omit, strata):
    project.send_cross_table(UNANIMOUS, "good", strata={"site": "a"})
    project.send_cross_table(RANDOM, "bad", strata=strata)
    post_release(project, status=409)

    record = post_release(project, omit=[omit])

    assert (record["rows"], record["scope"]["omit"]) == (400, [omit])
    assert "all items except" in get_card(project)
    assert list_bundle_errors(download_file(project, "bundle.zip")) == []


def test_each_version_dates_an_item_separately_and_a_decision_dates_an_unlabelled_item(project):
    project.send_cross_table(GOOD, "early", labeled_at="2026-03-02T09:00:00Z")
    project.send_cross_table(GOOD, "late", labeled_at="2026-04-21T09:00:00Z")
    publish_guideline(project)
    project.send_cross_table(GOOD, "fresh")
    project.label_item("early-0", a="spam", b="spam")
    project.post("/items", {"items": [{"item": "unlabelled"}]})
    post_decision(project, "unlabelled", "ham")

    record = post_release(project, **{"from": "2026-04-01"})

    assert record["rows"] == 402
    items = {row["item"]: row for row in map(json.loads, get_files(project)["evidence/items.jsonl"].splitlines())}
    assert (items["early-0"]["date:v1"], items["late-0"]["date:v2"]) == ("2026-03-02T00:00:00Z", None)
    assert list_bundle_errors(download_file(project, "bundle.zip")) == []


def test_a_waiver_is_disclosed_with_its_reason_as_text(bad_week, waived_files):
    assert bad_week.get("/releases/1.0")["waivers"] == [WEEK_WAIVER]
    assert r"| weak_period | 2026-W16 | all | \<b\>Order\</b\> \| 41 |" in get_card(bad_week)
    assert "fail (waived)" in get_card(bad_week)
    assert list_bundle_errors(pack_bundle(waived_files)) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda record: record["checks"].pop(), "leave out"),
        (lambda record: record["checks"][-1].update(waiver=None), "waiver"),
        (lambda record: record["waivers"].clear(), "waivers"),
        (lambda record: record["coverage"][0].update(sampled_items=1), "sampled_items"),
        (lambda record: record["coverage"][0].pop("sampled_share"), "sampled_share"),
        (lambda record: record["scope"].update(to="2026-04-20T00:00:00Z"), "rows"),
        (lambda record: record.update(bound="fixed"), "bound"),
        (lambda record: record.update(format=1), "policy.json"),
        (lambda record: record.update(format=0), "record.json"),
    ],
)
def test_a_record_that_hides_a_safeguard_or_misstates_the_sample_is_detected(waived_files, change, expected):
    edit_record(waived_files, change)

    assert expected in verify_forgery(waived_files)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda settings: settings.update(waivers=[]), "does not pass"),
        (lambda settings: settings.update(waivers=[], safeguards=False), "without safeguards"),
        (lambda settings: settings.pop("safeguards"), "without safeguards"),
    ],
)
def test_a_policy_stripped_of_its_waiver_or_safeguards_is_detected(waived_files, change, expected):
    def hide_waiver(record):
        change(record["policy_settings"])
        record.update(waivers=[], checks=record["checks"][:1])
        waived_files["policy.json"] = json.dumps(record["policy_settings"]).encode()

    edit_record(waived_files, hide_waiver)

    assert expected in verify_forgery(waived_files)


def test_the_card_counts_only_the_sample_as_evidence_and_names_its_bound(project):
    project.send_cross_table({("spam", "spam"): 30, ("ham", "ham"): 30})
    project.send_cross_table({("spam", "spam"): 70, ("ham", "ham"): 70}, "picked", sample="targeted")

    (coverage,) = post_release(project)["coverage"]
    post_policy(project, ALPHA, confidence=0.9)
    post_release(project, "fixed")

    assert (coverage["labelled_twice"], coverage["sampled_items"], coverage["sampled_share"]) == (200, 60, 0.3)
    assert "| 200 | 60 (30.0%) |" in get_card(project)
    assert "Sequential bounds" in get_card(project)
    assert b"fixed 90% interval" in download_file(project, "card.md", "fixed")


@pytest.mark.parametrize("metric", ["krippendorff_alpha", "cohen_kappa"])
def test_an_exclusion_discloses_the_estimate_with_the_annotator_and_the_dropped_items(project, metric):
    project.send_cross_table({("spam", "spam", "ham"): 50, ("ham", "ham", "ham"): 50})
    project.send_labels([{"item": f"alone-{n}", "annotator": "c", "label": "ham"} for n in range(7)])
    value_with = project.get_metric_value()
    project.post("/annotators", {"annotators": [{"id": "c", "excluded": True}]})
    post_policy(project, ALPHA | {"metric": metric})

    (effect,) = post_release(project)["exclusion_effects"]

    assert (effect["annotator"], effect["value"], effect["labels"], effect["dropped_items"]) == ("c", 1, 107, 7)
    assert (effect["metric"], effect["value_with"]) == ("krippendorff_alpha", pytest.approx(value_with))
    assert f"| anon-3 | label | v1 | krippendorff_alpha | 1.000 | {value_with:.3f} | 7 |" in get_card(project)
    files = get_files(project)
    assert list_bundle_errors(pack_bundle(files)) == []
    edit_record(files, lambda record: record["exclusion_effects"][0].update(value_with=0.9))
    assert "value_with" in verify_forgery(files)


def test_a_release_does_not_report_a_sync_that_committed_after_its_position(api, project, monkeypatch):
    project.send_cross_table(GOOD)
    studio, run_gate = LabelStudioSimulator(), creation.run_gate
    studio.create_annotation(1, "a", "spam")
    position = project.get("")["position"]

    def run_gate_after_sync(*arguments):
        with ThreadPoolExecutor(1) as executor:
            assert executor.submit(post_sync, second_project, studio, position).result()["created"] == 1
        return run_gate(*arguments)

    monkeypatch.setattr(creation, "run_gate", run_gate_after_sync)
    with InProcess(api.database_url) as replica:
        second_project = project.switch_client(replica.http)
        record = post_release(project)

    assert (record["position"], record["last_sync_at"]) == (position, None)


def test_unmeasured_controls_and_a_sync_that_changes_nothing_are_disclosed(project):
    project.send_cross_table(GOOD)
    studio = LabelStudioSimulator()
    settings = parse_response(project.request("PUT", "/tools/label-studio", json={"unmeasured_controls": ["boxes"]}))
    deliver_webhooks(project, studio.create_annotation(1, "a", {"label": "spam", "note": {"text": ["why"]}}))
    assert post_release(project, "before")["last_sync_at"] is None
    position, started_at = post_sync(project, studio)["position"], timestamps.get_now()

    assert post_sync(project, studio)["position"] == position
    record = post_release(project)

    assert started_at <= timestamps.parse_iso(record["last_sync_at"]) <= timestamps.parse_iso(record["created_at"])
    assert [entry["control"] for entry in record["unmeasured_controls"]] == ["boxes", "note"]
    assert "boxes (label-studio), note (label-studio)" in get_card(project)
    assert project.get("/tools/label-studio") == settings | {"unmeasured_controls": ["boxes", "note"]}


def test_waived_annotators_appear_only_by_pseudonym_and_can_be_erased(project):
    ids = ["zoe@example.org", "Zoe@example.org", "yan@example.org", "xi@example.org"]
    rows = [{"item": n, "annotator": id, "label": ("spam", "ham")[n % 2]} for n in range(60) for id in ids[:2]]
    rows += [{"item": f"{id[0]}{n}", "annotator": id, "label": "ham"} for n in range(40) for id in ids[2:]]
    project.send_labels(rows)
    post_release(project, status=409)
    waivers = [
        {"cause": "annotator_identity", "scope": ids[:2], "reason": "Two people"},
        {"cause": "weak_annotator", "scope": ids[2], "reason": "In training"},
        {"cause": "unsampled", "reason": "Experts"},
    ]
    post_policy(project, ALPHA, waivers=waivers)

    record = post_release(project)

    assert [waiver["scope"] for waiver in record["waivers"]] == [sorted(ids[:2]), ids[2], None]
    assert {check["cause"] for check in record["checks"] if check["waiver"]} == {"annotator_identity", "unsampled"}
    files = get_files(project)
    assert b"example.org" not in b"".join([*files.values(), download_file(project, "card.md")])
    assert list_bundle_errors(pack_bundle(files), record["fingerprint"]) == []

    for id in ids:
        project.post("/annotators/erase", {"id": id})
    assert "example.org" not in str([project.get(path) for path in ("/releases/1.0", "/blocked-releases", "/policies")])
    assert get_files(project) == files

    def remove_identity_waiver(forged):
        del forged["policy_settings"]["waivers"][0], forged["waivers"][0]
        files["policy.json"] = json.dumps(forged["policy_settings"]).encode()

    edit_record(files, remove_identity_waiver)
    assert "annotator_identity" in verify_forgery(files)
