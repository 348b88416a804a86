import numpy as np
import pytest
from agreegate.analysis.agreement import drift
from agreegate.core import limits, timestamps
from agreegate.services.alerts import checking, rules
from agreegate.storage.cache_budget import CacheBudget
from agreegate.storage.project_store import ProjectStore

from benchmarks import simulate_drift
from benchmarks.simulation import build_batch, create_projection, record_batch, simulate_paired_labels
from tests.services.alerts.receiver import Receiver
from tests.support import InProcess
from tests.web.dashboard.structured_disputes import create_dispute

GOOD = {("spam", "spam"): 95, ("ham", "ham"): 95, ("spam", "ham"): 10}
POOR = {("spam", "spam"): 60, ("ham", "ham"): 60, ("spam", "ham"): 80}


@pytest.fixture(scope="module")
def api(new_database):
    with InProcess(new_database(), alert_allow=("127.0.0.1",)) as running:
        yield running


@pytest.fixture(scope="module")
def url():
    with Receiver() as receiver:
        yield receiver.url


@pytest.fixture
def watch_events(api, project, url):
    """A function that adds a target and returns a function which runs the due checks and returns the new alerts."""

    def add_target(*events, **options):
        project.post("/alerts/targets", {"url": url, "events": events, **options}, 201)
        seen = set()

        def poll_alerts(hours_later=0):
            now = timestamps.get_now() + hours_later * timestamps.HOUR
            for targets in checking.list_due_targets(api.service.store, now):
                if targets[0].slug == project.slug:
                    checking.check_targets(api.service.store, targets, now)
            alerts = [alert for alert in project.list_all("/alerts") if alert["id"] not in seen]
            seen.update(alert["id"] for alert in alerts)
            return [alert["data"] for alert in alerts]

        return poll_alerts

    return add_target


def send_webhook(project, id, choice):
    saved = {"created_at": "2026-03-02T09:00:00Z", "updated_at": "2026-03-02T09:00:00Z"}
    result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [choice]}}]
    annotation = {"id": id, "task": id, "project": 7, "completed_by": 1, "result": result, **saved}
    body = {
        "action": "ANNOTATION_CREATED",
        "annotation": annotation,
        "task": {"id": id, "data": {}},
        "project": {"id": 7},
    }
    return project.post("/webhooks/label-studio", body)


def test_each_change_of_verdict_is_reported_once(project, watch_events):
    poll_alerts = watch_events("gate.changed")
    project.send_cross_table(GOOD, text="private words")
    assert [(alert["before"], alert["verdict"]) for alert in poll_alerts()] == [("insufficient", "pass")]
    project.send_cross_table(GOOD, "more")
    assert poll_alerts() == []

    project.send_cross_table({("spam", "ham"): 200}, "bad", text="private words")

    (alert,) = poll_alerts()
    assert (alert["verdict"], alert["position"]) == ("fail", project.get("")["position"])
    assert "is under 0.667" in alert["text"] and "private" not in str(alert)


def test_an_alert_names_no_annotator(project, watch_events):
    project.post(
        "/policies", {"name": "each", "rules": [{"metric": "peer_kappa", "per": "annotator", "min": 0.5}]}, 201
    )
    poll_alerts = watch_events("gate.changed", policy="each")
    project.send_labels(
        [
            {"item": n, "annotator": annotator, "label": label}
            for n in range(40)
            for annotator, label in (("person-1", "spam"), ("person-2", "ham"))
        ]
    )

    (alert,) = poll_alerts()
    assert [check["metric"] for check in alert["checks"]].count("peer_kappa") == 2 and "person-" not in str(alert)


def test_an_alert_names_each_safeguard_and_none_of_its_annotators(project, watch_events):
    poll_alerts = watch_events("gate.changed")
    ratings = {
        "sample": (600, {"gpt-4o": 2, "person-1": 2}),
        "weak": (100, {"person-1": 2, "Person-1": 2, "person-2": 1}),
        "unchecked": (600, {"person-3": 2}),
        "solo": (10, {"person-2": 2}),
    }
    project.send_labels(
        [
            {"item": f"{prefix}-{index}", "annotator": name, "label": ("spam", "ham")[index // run_length % 2]}
            for prefix, (item_count, run_lengths) in ratings.items()
            for index in range(item_count)
            for name, run_length in run_lengths.items()
        ]
    )

    (alert,) = poll_alerts()

    assert {check["cause"] for check in alert["checks"]} == {"weak_annotator", "unsampled", "annotator_identity"}
    assert "• weak_annotator, 'label', 'v1': " in alert["text"]
    assert "• unsampled, 'label', 'v1', 'annotator': " in alert["text"]
    assert "person-" not in str(alert).lower() and "gpt" not in str(alert)


def test_held_labels_are_reported_at_the_first_and_at_ten_times_as_many(project, watch_events):
    poll_alerts, reported = watch_events("labels.held"), []
    for id in range(1, 12):
        assert send_webhook(project, id, "eggs")["held"] == 1
        reported += [alert["held"] for alert in poll_alerts()]

    assert reported == [1, 10]


def test_a_question_too_large_to_measure_silences_no_other_alert(api, url, monkeypatch):
    project, rng = api.create_project(*"abcdefghijkl", scale="multilabel"), np.random.default_rng(0)
    project.post("/alerts/targets", {"url": url, "silence_hours": 1}, 201)
    selections = ([name for name in "abcdefghijkl" if rng.random() < 0.5] for _ in range(800))
    project.send_labels(
        [
            {"item": n // 2, "annotator": n % 2, "label": label, "labeled_at": f"2026-03-{1 + n // 200 * 5:02}T00:00Z"}
            for n, label in enumerate(selections)
        ]
    )
    monkeypatch.setattr(limits, "SET_WORK", 1)
    assert project.request("GET", "/drift").status_code == 422

    now = timestamps.get_now() + 2 * timestamps.HOUR
    for targets in checking.list_due_targets(api.service.store, now):
        if targets[0].slug == project.slug:
            checking.check_targets(api.service.store, targets, now)

    assert "feed.silent" in [alert["type"] for alert in project.list_all("/alerts")]


def test_a_silence_is_reported_once_and_a_decision_does_not_break_it(project, watch_events):
    poll_alerts = watch_events("feed.silent")
    assert poll_alerts(100) == []
    project.label_item("i", a="spam", b="ham")
    assert len(poll_alerts(171)) == 1

    project.post("/decisions", {"item": "i", "label": "spam", "reviewer": "r"}, 201)
    assert poll_alerts(500) == []
    project.label_item("j", a="spam")
    assert [feed["feed"] for alert in poll_alerts(600) for feed in alert["feeds"]] == ["all labels"]


def test_a_tools_feed_is_watched_and_a_weekend_is_no_silence(project, watch_events):
    poll_alerts = watch_events("feed.silent")
    send_webhook(project, 1, "spam")

    assert poll_alerts(71) == []
    assert [feed["feed"] for alert in poll_alerts(73) for feed in alert["feeds"]] == ["all labels", "label-studio 7"]


def test_one_feed_can_time_out_alone_but_not_before_the_target_was_created():
    feed_times = {rules.ALL_LABELS: 190, "stopped": 95, "ended long ago": 1}

    alert = rules.detect_silent_feed({}, feed_times, timeout=50, since=100, now=200)

    assert [feed["feed"] for feed in alert.data["feeds"]] == ["stopped"]


def test_an_idle_project_is_not_loaded_even_to_report_its_silence(api, project, watch_events):
    poll_alerts = watch_events(*rules.EVENTS)
    project.label_item("i", a="spam")
    poll_alerts()
    cold = ProjectStore(api.service.store.database, CacheBudget(2**30))

    def list_due(now):
        return [targets for targets in checking.list_due_targets(cold, now) if targets[0].slug == project.slug]

    assert list_due(timestamps.get_now()) == []
    later = timestamps.get_now() + 4 * timestamps.DAY
    checking.check_targets(cold, *list_due(later), later)
    assert (len(poll_alerts()), cold.cached_bytes) == (1, 0)


def test_two_replicas_that_check_at_once_raise_one_alert(api, project, watch_events):
    poll_alerts, store = watch_events("gate.changed"), api.service.store
    project.send_cross_table(GOOD)
    (targets,) = [
        targets for targets in checking.list_due_targets(store, timestamps.get_now()) if targets[0].slug == project.slug
    ]

    for _ in range(2):
        checking.check_targets(store, targets, timestamps.get_now())

    assert len(poll_alerts()) == 1


def test_a_drop_is_reported_once_and_targeted_items_cannot_cause_one(project, watch_events):
    poll_alerts = watch_events("agreement.dropped")
    for day in range(1, 6):
        project.send_cross_table(GOOD, f"day{day}", labeled_at=f"2026-03-0{day}")
    project.send_cross_table(POOR, "hard", labeled_at="2026-03-05", sample="targeted")
    assert poll_alerts() == project.list_all("/drift") == []

    project.send_cross_table(POOR, "day8", labeled_at="2026-03-08")
    (alert,) = poll_alerts()
    assert "alpha is 0.20 on the latest 200 items, against 0.90 on 1,000" in alert["text"]
    assert alert["drops"] == project.list_all("/drift")

    project.send_cross_table(POOR, "day9", labeled_at="2026-03-09")
    assert poll_alerts() == []


def test_a_drop_in_one_stratum_is_found_though_the_whole_looks_steady(project, watch_events):
    poll_alerts = watch_events("agreement.dropped")
    for day, small in (("01", GOOD), ("05", {("spam", "spam"): 15, ("ham", "ham"): 15, ("spam", "ham"): 30})):
        project.send_cross_table({cell: 10 * n for cell, n in GOOD.items()}, f"w{day}", labeled_at=f"2026-03-{day}")
        project.send_cross_table(small, f"m{day}", labeled_at=f"2026-03-{day}", strata={"source": "邮件"})

    assert [drop["stratum"] for alert in poll_alerts() for drop in alert["drops"]] == [
        {"key": "source", "value": "邮件"}
    ]


def test_a_drop_within_a_projects_first_day_is_found(project):
    project.send_cross_table({cell: 3 * n for cell, n in GOOD.items()})
    assert project.list_all("/drift") == []
    project.send_cross_table(POOR, "later")

    assert [drop["recent"]["items"] for drop in project.list_all("/drift")] == [200]


def test_sending_old_disputes_to_a_third_annotator_is_not_a_drop(project):
    project.send_cross_table({cell: 10 * n for cell, n in GOOD.items()}, labeled_at="2026-03-01")
    project.send_cross_table(GOOD, "new", labeled_at="2026-03-20")
    third = {"annotator": "c", "label": "ham", "labeled_at": "2026-03-20"}
    project.send_labels([{"item": row["item"], **third} for row in project.list_all("/disagreements")])

    assert project.list_all("/drift") == []


def test_items_relabelled_under_a_new_version_set_no_standard_for_fresh_ones(project):
    project.send_cross_table(POOR, "pilot", labeled_at="2026-02-01")
    project.post("/guidelines", {"version": "v2", "effective_from": "2026-03-01"}, 201)
    project.send_cross_table({("spam", "spam"): 100, ("ham", "ham"): 100}, "pilot", labeled_at="2026-03-02")
    project.send_cross_table(GOOD | {("ham", "spam"): 30}, "fresh", labeled_at="2026-03-20")

    assert project.list_all("/drift") == []


def test_a_few_hard_documents_are_not_a_drop(project):
    project.send_cross_table({cell: 5 * n for cell, n in GOOD.items()}, labeled_at="2026-03-01")
    project.send_cross_table(GOOD, "easy", labeled_at="2026-03-09")
    project.send_cross_table({("spam", "ham"): 50}, "hard", labeled_at="2026-03-09")
    assert project.list_all("/drift") != []

    project.post("/items", {"items": [{"item": f"hard-{n}", "group": "one document"} for n in range(50)]})
    assert project.list_all("/drift") == []


@pytest.mark.parametrize("alphas", [(0.6, 0.8), (0.8, 0.77)], ids=["rise", "slight fall"])
def test_a_rise_or_a_slight_fall_is_no_drop_however_certain(alphas):
    projection, items = create_projection(2), 100_000
    labels = simulate_paired_labels(np.random.default_rng(1), 2 * items, (0.5, 0.5), np.repeat(alphas, items))
    at = np.repeat([0, 10 * timestamps.DAY], items)
    record_batch(projection, build_batch(projection, list(map(str, range(2 * items))), labels, at=at))

    assert drift.list_drops(drift.build_histories(projection)) == []


def test_a_steady_simulated_team_raises_few_false_alarms_and_a_drop_is_reported_within_two_days():
    team = simulate_drift.Team((0.5, 0.3, 0.2))

    assert simulate_drift.measure_false_alert_rate(team, runs=12) < 0.1
    assert simulate_drift.measure_detection_rate(team, runs=60) >= 0.9


def send_judged_items(project, counts, prefix, model, labeled_at):
    """Send only the model's labels of ``counts``, for items whose human labels ``send_human_labels`` sent."""
    labels = [label for (_, label), count in counts.items() for _ in range(count)]
    common = {"annotator": model, "annotator_kind": "model", "labeled_at": labeled_at}
    project.send_labels([{"item": f"{prefix}-{n}", "label": label, **common} for n, label in enumerate(labels)])


def send_human_labels(project, counts, prefix):
    labels = [label for (label, _), count in counts.items() for _ in range(count)]
    common = {"annotator": "ana", "labeled_at": "2026-01-01"}
    project.send_labels([{"item": f"{prefix}-{n}", "label": label, **common} for n, label in enumerate(labels)])


@pytest.mark.parametrize(("recent_model", "expected"), [("judge@v1", "judge@v1"), ("judge@v2", "judge@*")])
def test_a_models_write_alone_reports_its_drop_once(project, watch_events, recent_model, expected):
    poll_alerts = watch_events("agreement.dropped")
    for prefix, counts in (("before", GOOD), ("recent", POOR), ("later", POOR)):
        send_human_labels(project, counts, prefix)
    send_judged_items(project, GOOD, "before", "judge@v1", "2026-03-01")
    assert poll_alerts() == []

    send_judged_items(project, POOR, "recent", recent_model, "2026-03-09")
    (alert,) = poll_alerts()

    assert f"The model {expected!r} on 'label': peer_kappa is 0.31 on the latest 200 items" in alert["text"]
    assert "ana" not in str(alert)
    assert alert["drops"] == project.list_all("/drift", model=expected)
    assert project.list_all("/drift") == []
    send_judged_items(project, POOR, "later", recent_model, "2026-03-10")
    assert poll_alerts() == []


def test_a_retired_models_drop_is_not_repeated_beside_a_later_drop(project, watch_events):
    poll_alerts = watch_events("agreement.dropped")
    for prefix, counts, day in (("before", GOOD, "01"), ("recent", POOR, "09")):
        send_human_labels(project, counts, prefix)
        send_judged_items(project, counts, prefix, "retired", f"2026-03-{day}")
        send_judged_items(project, counts, prefix, "current", f"2026-05-{day}")
    (alert,) = poll_alerts()
    assert {drop["model"] for drop in alert["drops"]} == {"retired", "current"}

    project.label_item("other", ana="spam")
    assert poll_alerts() == []


def test_a_steady_simulated_model_raises_no_alert_and_its_drop_is_reported_within_two_days():
    team = simulate_drift.Team((0.5, 0.3, 0.2), has_model=True)

    assert simulate_drift.measure_false_alert_rate(team, runs=3) == 0
    assert simulate_drift.measure_detection_rate(team, runs=30) >= 0.9


@pytest.mark.parametrize("scale", ["spans", "ranking", "text"])
def test_a_models_drop_is_found_on_a_structured_scale(api, scale):
    first, second = {
        "spans": ([{"start": start, "end": start + 3, "category": "PER"}] for start in (0, 9)),
        "ranking": (["w", "x", "y", "z"], ["z", "y", "x", "w"]),
        "text": ("the cat sat", "dogs bark"),
    }[scale]
    project, values = create_dispute(api, scale), [first, second] * 30
    for prefix, model_values, day in (("before", values, "01"), ("recent", [first, first, second] * 20, "09")):
        model = {"annotator": "judge", "annotator_kind": "model", "labeled_at": f"2026-03-{day}"}
        for fields, labels in (({"annotator": "a"}, values), (model, model_values)):
            project.send_labels([{"item": f"{prefix}-{n}", "label": label, **fields} for n, label in enumerate(labels)])

    (drop,) = project.list_all("/drift", model="judge")

    assert (drop["model"], drop["before"], drop["recent"]["items"]) == ("judge", {"value": 1, "items": 60}, 60)
