import io
import json
import random
import zipfile

import pytest
from agreegate.analysis.gate.waivers import WAIVABLE_CAUSES
from agreegate.core import timestamps
from agreegate.core.errors import InvalidInputError, TooLargeError

from tests.gating import (
    ALPHA,
    GOOD,
    build_question,
    download_file,
    list_bundle_errors,
    pack_bundle,
    post_decision,
    post_policy,
    post_release,
    publish_guideline,
    unpack_bundle,
)
from tests.support import InProcess

LABELS = "evidence/labels.jsonl"


@pytest.fixture(scope="module")
def stored_release(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('bundles')}/agreegate.db") as api:
        project = api.create_project()
        project.send_cross_table(GOOD)
        post_decision(project, "item-199", "ham")
        post_policy(project, ALPHA, ALPHA | {"min": 0.99, "blocking": False})
        return post_release(project)["fingerprint"], unpack_bundle(download_file(project, "bundle.zip"))


@pytest.fixture
def files(stored_release):
    return dict(stored_release[1])


def edit_record(files, change):
    record = json.loads(files["record.json"])
    change(record)
    files["record.json"] = json.dumps(record).encode()


def test_a_change_to_any_file_is_named(files):
    assert list_bundle_errors(pack_bundle(files)) == []
    for name in files.keys() - {"SHA256SUMS"}:
        assert name in list_bundle_errors(pack_bundle(files | {name: files[name] + b" "}))[0]
        if name != "record.json":
            assert list_bundle_errors(pack_bundle({other: files[other] for other in files if other != name})) == [
                f"{name} is missing."
            ]
    assert list_bundle_errors(pack_bundle(files | {"../labels.csv": b"x"})) == ["../labels.csv was added."]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("labels.csv", b"item-3,label,spam", b"item-3,label,ham", "labels.csv, line 5, reads 'item-3,label,ham"),
        ("labels.csv", b"item-3,label,spam,unanimous,v1\r\n", b"", "labels.csv, line 5"),
        ("labels.jsonl", b"unresolved", b"decided", "labels.jsonl, line 197"),
        (LABELS, b'"label":"spam","counted":"spam"', b'"label":"ham","counted":"ham"', "item-0"),
        (LABELS, b'"label":"spam","counted":"spam"', b'"label":"ham","counted":"spam"', "never decided"),
        (LABELS, b'"anon-2"', b'"anon-1"', "listed twice"),
        (LABELS, b'"anon-2"', b'"anon-9"', "not listed"),
        (LABELS, b'"label":"spam"', b'"label":{}', LABELS),
        (LABELS, b'"trial":1', b'"trial":-1', LABELS),
        ("evidence/decisions.jsonl", b'"ham"', b'"spam"', "item-199"),
        ("evidence/items.jsonl", b'"item-0"', b"[", "evidence/items.jsonl"),
        ("policy.json", b"0.667", b"0.96", "does not pass"),
    ],
)
def test_a_modified_file_with_updated_digests_is_detected(files, name, old, new, expected):
    assert old in files[name]
    files[name] = files[name].replace(old, new, 1)

    assert expected in " ".join(list_bundle_errors(pack_bundle(files, update_digests=True)))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda record: record["checks"][0].update(low=0.95), "not 0.95"),
        (lambda record: record["checks"][1].update(verdict="pass"), "verdict is 'fail'"),
        (lambda record: record["checks"].pop(), "leave out"),
        (lambda record: record["checks"].insert(0, record["checks"][0] | {"value": 1.0}), "twice"),
        (lambda record: record["coverage"][0]["basis"].pop("unresolved"), "coverage"),
        (lambda record: record["policy_settings"].update(min_items=1000), "policy.json"),
        (lambda record: record["annotators"]["excluded"].append(record["annotators"]["counted"].pop()), "not pass"),
        (lambda record: record.update(rows=10**6), "rows"),
        (lambda record: record.update(checks=None), "record.json"),
        (lambda record: record.update(guidelines=[]), "not as a release writes it"),
    ],
)
def test_a_record_that_the_evidence_contradicts_is_detected(files, change, expected):
    edit_record(files, change)

    assert expected in " ".join(list_bundle_errors(pack_bundle(files, update_digests=True)))


def test_what_cannot_be_recomputed_is_detected_by_the_fingerprint_alone(stored_release, files):
    edit_record(files, lambda record: record.update(data_version="another"))
    forged = pack_bundle(files, update_digests=True)

    assert list_bundle_errors(forged) == []
    assert "fingerprint" in list_bundle_errors(forged, stored_release[0])[0]


def test_a_file_twice_in_the_archive_is_detected(files):
    content = io.BytesIO(pack_bundle(files | {"labels.csv": b"forged"}))
    with zipfile.ZipFile(content, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("labels.csv", files["labels.csv"])

    assert list_bundle_errors(content.getvalue()) == ["labels.csv is in the archive twice."]


def test_a_zip_bomb_and_a_file_that_is_not_a_bundle_are_rejected(files):
    with pytest.raises(TooLargeError):
        list_bundle_errors(pack_bundle(files | {LABELS: b"\n" * 30_000_000}))
    for content in (b"", b"item,label", pack_bundle({"labels.csv": b""}), pack_bundle(files)[:-30]):
        with pytest.raises(InvalidInputError, match="not a bundle"):
            list_bundle_errors(content)


@pytest.mark.parametrize("seed", range(8))
def test_any_release_verifies(api, seed):
    """Edits, withdrawals, frozen labels, versions, repeats, groups, strata, dates, gold, models and exclusions."""
    rng = random.Random(seed)
    values = {"grade": list("abc"), "tags": [[], ["x"], ["x", "y"], ["y"]], "score": [0.1, 2, 3.5, 40]}
    questions = [build_question("grade", "ordinal", list("abc")), build_question("tags", "multilabel", list("xy"))]
    project = api.create_project(questions=[*questions, build_question("score", "ratio")])
    project.post("/annotators", {"annotators": [{"id": "m", "kind": "model"}, {"id": "absent"}]})

    start = timestamps.parse_iso("2026-04-06")

    def send_random_labels(items):
        current_version = project.get("")["guideline"]["version"]
        keys = rng.sample(
            [(n, name, annotator) for n in items for name in values for annotator in "pqrsm"], 9 * len(items)
        )
        project.send_labels(
            [
                {"item": n, "question": name, "annotator": annotator, "label": rng.choice([*values[name], None])}
                | {"trial": rng.choice([1, 1, 1, 2]), "sample": "random" if n % 7 else "targeted"}
                | {
                    "guideline": current_version,
                    "labeled_at": timestamps.format_iso(start + rng.randrange(20 * timestamps.DAY)),
                }
                | ({"group": f"g{n // 3}", "strata": {"batch": str(n % 2), "site": str(n % 3)}} if n % 11 else {})
                for n, name, annotator in keys
            ]
        )
        return keys

    for version, items in (("v2", range(60)), ("v3", range(40, 100))):
        for item, name, _ in rng.sample(send_random_labels(items), 12):
            for label in (rng.choice(values[name]), None)[: rng.randint(1, 2)]:
                post_decision(project, item, label, question=name)
        send_random_labels(items)
        publish_guideline(project, version)
    gold = [{"item": n, "question": name, "label": rng.choice(values[name])} for n in range(20, 80) for name in values]
    project.post("/gold", {"labels": gold})
    project.post("/annotators", {"annotators": [{"id": "s", "excluded": True}]})
    advisory_rules = [
        {"metric": name, "per": "annotator"} for name in ("peer_kappa", "gold_accuracy", "self_agreement")
    ]
    advisory_rules += [{"metric": name, "per": "category"} for name in ("category_kappa", "gold_recall")]
    advisory_rules += [ALPHA | {"per": "pair"}, ALPHA | {"per": "pair", "only": ["m"]}, ALPHA | {"per": "stratum:site"}]
    advisory_rules += [
        {"metric": "peer_kappa", "per": "annotator", "only": ["m", "s", "absent"]},
        {"metric": "light_kappa"},
    ]
    lenient = ALPHA | {"min": -1, "compare": "value"}
    rules = [lenient, *(rule | {"min": 0.1, "blocking": False} for rule in advisory_rules)]
    waivers = [{"cause": cause, "reason": "Simulated labels"} for cause in WAIVABLE_CAUSES]
    post_policy(
        project, *rules, min_items=2, min_overlap=0.01, max_unresolved=1000, fresh_only=seed < 3, waivers=waivers
    )
    scope = [{}, {"guideline": "v2"}, {"strata": {"batch": "1"}}, {"guideline": "v1", "strata": {"site": ["0", "2"]}}]
    scope += [{"from": "2026-04-06T11:30:00Z"}, {"to": "2026-04-08T07:00:00Z", "omit": ["site:1"]}]
    scope += [{"omit": ["site:", "batch:0"]}, {"guideline": "v2", "from": "2026-04-06T06:00:00Z", "to": "2026-04-09"}]

    release = post_release(project, **scope[seed])

    assert list_bundle_errors(download_file(project, "bundle.zip"), release["fingerprint"]) == []
    assert b"## Annotation quality" in download_file(project, "card.md")
