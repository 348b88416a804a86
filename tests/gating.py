"""Simulated labels of known quality, and helpers to query the gate and to modify a bundle."""

import csv
import hashlib
import io
import json
import zipfile

from agreegate.analysis.releases.verification import verify_bundle

ALPHA = {"metric": "krippendorff_alpha", "min": 0.667}


def build_pair_counts(agreeing_count, differing_count):
    """Return item counts for ``Project.send_cross_table``, split evenly between the two categories."""
    pattern_counts = {
        ("spam", "spam"): agreeing_count,
        ("ham", "ham"): agreeing_count,
        ("spam", "ham"): differing_count,
        ("ham", "spam"): differing_count,
    }
    return {pattern: item_count // 2 for pattern, item_count in pattern_counts.items()}


GOOD, THIN, BAD = build_pair_counts(196, 4), build_pair_counts(36, 4), build_pair_counts(60, 40)


def build_question(name, scale="nominal", categories=("spam", "ham")):
    return {"name": name, "scale": scale} | ({} if scale in ("interval", "ratio") else {"categories": categories})


def publish_guideline(project, version="v2", *questions):
    project.post("/guidelines", {"version": version} | ({"questions": questions} if questions else {}), 201)


def post_policy(project, *rules, status=201, **settings):
    return project.post("/policies", {"rules": rules, **settings}, status)


def post_decision(project, item, label, **fields):
    project.post("/decisions", {"item": item, "label": label, "reviewer": "rae", **fields}, 201)


def get_outcome(project, **query):
    """Return the verdict, and the cause of each blocking check that did not pass."""
    gate = project.get("/gate", **query)
    return gate["verdict"], [check["cause"] for check in gate["checks"] if check["blocking"] and check["cause"]]


def get_blockers(project, **query):
    """Return the blocking checks that did not pass."""
    return [check for check in project.get("/gate", **query)["checks"] if check["blocking"] and check["cause"]]


def post_release(project, name="1.0", status=201, **options):
    return project.post("/releases", {"name": name, **options}, status)


def download_file(project, file, name="1.0", **params):
    response = project.request("GET", f"/releases/{name}/{file}", params=params)
    assert response.status_code == 200, response.text
    return response.content


def read_final_rows(project, name="1.0"):
    return list(csv.DictReader(io.StringIO(download_file(project, "labels.csv", name).decode("utf-8-sig"), newline="")))


def unpack_bundle(bundle):
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack_bundle(files, update_digests=False):
    """With ``update_digests``, also recompute every digest in the record and in SHA256SUMS."""
    files = dict(files)
    if update_digests:
        record = json.loads(files["record.json"])
        for name, metadata in record["files"].items():
            metadata["sha256"] = hashlib.sha256(files[name]).hexdigest()
        record["sha256"] = record["files"]["labels.csv"]["sha256"]
        files["record.json"] = json.dumps(record).encode()
        checksum_lines = [
            f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in files if name != "SHA256SUMS"
        ]
        files["SHA256SUMS"] = "".join(checksum_lines).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def list_bundle_errors(bundle, fingerprint=None):
    return verify_bundle(io.BytesIO(bundle), fingerprint).errors
