"""Verifies a bundle offline: first its digests, then that its evidence reproduces its verdict and its labels.

Digests can be recomputed after a modification, so the second step trusts none. Only the fingerprint, obtained from the
publisher through another channel, distinguishes a bundle from a different one that is self-consistent.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import IO, Any

import orjson

from agreegate.analysis.gate.accepted_model import ModelVersions
from agreegate.analysis.gate.annotator_renaming import rename_in_checks
from agreegate.analysis.gate.conditions import INSUFFICIENT, PASS
from agreegate.analysis.gate.evaluation import evaluate_gate
from agreegate.analysis.gate.policy import Policy, parse_policy
from agreegate.analysis.gate.results import FeedGap, GateCheck
from agreegate.analysis.gate.scope import ResolvedScope, Scope
from agreegate.analysis.gate.waivers import apply_waivers
from agreegate.analysis.releases.bundle import (
    CSV,
    FORMAT,
    IDS,
    JSONL,
    POLICY,
    RECORD,
    SUMS,
    Bundle,
    BundleIntegrityError,
    compute_sha256,
)
from agreegate.analysis.releases.disclosure import compute_exclusion_effects
from agreegate.analysis.releases.evidence import DECISIONS, ITEMS, LABELS
from agreegate.analysis.releases.evidence_reader import restore_projection, wrap_parse_errors
from agreegate.analysis.releases.final_labels import COLUMNS, FinalLabels
from agreegate.core import exports, limits
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.domain.projection import Projection

_RECORDED_FILES = (CSV, JSONL, POLICY, ITEMS, LABELS, DECISIONS)
_MAX_ERRORS = 50
_COMPARED_LINE_BYTES = 8 * limits.MIB  # to locate a difference that the digests have already shown
# Per list in the record, the fields that identify an entry.
_KEY_FIELDS = {
    "checks": ("metric", "question", "guideline", "per", "scope", "rule", "model"),
    "warnings": ("kind", "question", "guideline", "scope", "key", "stratum", "source", "model"),
    "coverage": ("question", "guideline"),
    "exclusion_effects": ("annotator", "question", "guideline"),
}
_IGNORED_FIELDS = {"checks": {"reason", "advice", "cause"}, "warnings": {"reason", "advice"}, "coverage": {"rule"}}


@dataclass
class Verification:
    """``record`` can be trusted only if ``faults`` is empty."""

    fingerprint: str | None
    record: Json
    errors: list[str]


def verify_bundle(file: IO[bytes], fingerprint: str | None = None) -> Verification:
    """Report each modification. Raises InvalidInputError or TooLargeError if ``file`` is not a bundle."""
    bundle, result = Bundle(file), Verification(None, {}, [])
    try:
        text = bundle.read_member(RECORD)
        result.fingerprint = compute_sha256([text])
        if fingerprint is not None and fingerprint != result.fingerprint:
            result.errors.append(f"{RECORD} has the fingerprint {result.fingerprint}, not the one expected.")
        with wrap_parse_errors(RECORD):
            result.record = record = dict(orjson.loads(text))
            is_newer = record["format"] > FORMAT
            if record["format"] < 1:
                raise ValueError("the format is under 1")
        if is_newer:
            raise InvalidInputError("A newer Agreegate made this bundle. Upgrade to verify it.")
        result.errors += islice(_check_layout(bundle), _MAX_ERRORS)
        if set(bundle.names) >= {*_RECORDED_FILES, SUMS}:
            with wrap_parse_errors(RECORD):
                result.errors += _check_digests(bundle, record)
                result.errors += islice(_check_evidence(bundle, record), _MAX_ERRORS)
    except BundleIntegrityError as error:
        result.errors.append(str(error))
    return result


def _check_layout(bundle: Bundle) -> Iterator[str]:
    names, expected = Counter(bundle.names), (RECORD, SUMS, *_RECORDED_FILES)
    yield from (f"{name} is missing." for name in expected if name not in names)
    yield from (f"{name} was added." for name in names if name not in (*expected, IDS))
    yield from (f"{name} is in the archive twice." for name, count in names.items() if count > 1)


def _check_digests(bundle: Bundle, record: Json) -> Iterator[str]:
    lines = bundle.read_member(SUMS).decode(errors="replace").splitlines()
    sums = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    yield from (f"{name} is missing." for name in sums.keys() - set(bundle.names) if name == IDS)
    for name in (name for name in (RECORD, IDS, *_RECORDED_FILES) if name in bundle.names):
        digest = bundle.get_digest(name)
        recorded = [record["files"][name]["sha256"]] if name in _RECORDED_FILES else []
        if any(digest != entry for entry in recorded + [record["sha256"]] * (name == CSV)):
            yield f"{name} does not have the digest that the record gives."
        elif digest != sums.get(name):
            yield f"{name} does not have the digest that {SUMS} gives."


def _check_evidence(bundle: Bundle, record: Json) -> Iterator[str]:
    with wrap_parse_errors(POLICY):
        settings = orjson.loads(bundle.read_member(POLICY))
        policy = _read_policy(settings, record["format"])
    if settings != record["policy_settings"]:
        yield f"{POLICY} is not the policy in the record."
    projection, scope = restore_projection(bundle, record), Scope.from_document(record["scope"])
    feed_warnings = (warning for warning in record["warnings"] if warning["kind"] == "feed_gap")
    gaps = [FeedGap(tool=warning["tool"], source=warning["source"], gap=warning["gap"]) for warning in feed_warnings]
    versions = _read_model_versions(record, policy, projection)
    expected: dict[str, Any] = dict(
        evaluate_gate(
            projection, policy, scope, gaps=gaps, model_versions=versions, allow_retired_categories=record["format"] < 3
        )
    )
    resolved_scope, is_format_1 = ResolvedScope(projection, scope, versions), record["format"] == 1
    labels = FinalLabels(resolved_scope, policy)
    expected["checks"] += _read_identity_checks(record, policy)
    if expected["verdict"] != PASS:
        yield f"The evidence does not pass the gate: the verdict is {expected['verdict']!r}."
    expected |= {"checks": rename_in_checks(expected["checks"], str), "coverage": labels.coverage, "rows": len(labels)}
    if not is_format_1:
        expected["waivers"] = policy.to_document()["waivers"]
        expected["exclusion_effects"] = compute_exclusion_effects(resolved_scope, policy)
    for name in ("verdict", "policy", "confidence", "rows", *(() if is_format_1 else ("bound", "waivers"))):
        if record[name] != expected[name]:
            yield f"The record gives the {name} as {record[name]!r}, but the evidence gives {expected[name]!r}."
    for name, stream_rows in ((CSV, exports.stream_csv), (JSONL, exports.stream_jsonl)):
        if compute_sha256(stream_rows(COLUMNS, labels.iter_rows())) != bundle.get_digest(name):
            yield _describe_first_difference(name, bundle.stream_member(name), stream_rows(COLUMNS, labels.iter_rows()))
    for name in (name for name in _KEY_FIELDS if name in expected):
        yield from _compare_entries(name, record[name], expected[name], recorded_fields_only=is_format_1)


def _read_policy(settings: Json, bundle_format: int) -> Policy:
    """Format 1 predates the safeguards, and every later format requires them."""
    has_safeguards = bundle_format > 1
    if has_safeguards and settings.get("safeguards") is not True:
        raise BundleIntegrityError(
            f"{POLICY} is a policy without safeguards, which a bundle of format {bundle_format} cannot have."
        )
    server_fields = (
        ("version", "position", "rules_position", "safeguards") if has_safeguards else ("version", "position")
    )
    policy = parse_policy({name: value for name, value in settings.items() if name not in server_fields})
    return replace(replace(policy, safeguards=False), **{name: settings[name] for name in server_fields})


def _read_model_versions(record: Json, policy: Policy, projection: Projection) -> ModelVersions | None:
    """Pseudonyms do not show which ids match a prefix pattern, so the record lists them."""
    if policy.accept_model is None and "accepted_model" not in record:
        return None
    matched, related = (record["accepted_model"][key] for key in ("matched", "related"))
    is_policy_model = (policy.accept_model or "").endswith("*") or matched == [policy.accept_model]
    if not (is_policy_model and matched and set(matched) <= set(related) <= set(record["annotators"]["models"])):
        raise BundleIntegrityError(f"The record's accepted_model is not the model that {POLICY} accepts.")
    return ModelVersions(*(list(map(projection.annotators.get_code, ids)) for ids in (matched, related)))


def _read_identity_checks(record: Json, policy: Policy) -> list[GateCheck]:
    """Return the recorded annotator_identity checks that ``policy`` waives. Pseudonyms cannot reproduce them."""
    unwaived = {"verdict": INSUFFICIENT, "blocking": True, "waiver": None}
    checks = [
        check | unwaived for check in record["checks"] if check["cause"] == check["metric"] == "annotator_identity"
    ]
    apply_waivers(checks, policy.waivers)
    return [check for check in checks if check["waiver"]]


def _compare_entries(
    name: str, recorded: list[Json], expected: list[Json], recorded_fields_only: bool
) -> Iterator[str]:
    """Yield the differences between the record's list ``name`` and the list that the evidence gives."""

    def describe_entry(entry: Json) -> str:
        # Safeguards have no rule, and several can share a metric and a scope.
        keys = _KEY_FIELDS[name] + (("cause",) if name == "checks" and entry["rule"] is None else ())
        return ", ".join(f"{key} {entry[key]!r}" for key in keys if entry.get(key) is not None)

    actual, computed = ({describe_entry(entry): entry for entry in entries} for entries in (recorded, expected))
    yield from (f"The record's {name} leave out: {key}." for key in computed if key not in actual)
    extra_keys = (key for key in actual if key not in computed)
    yield from (f"The record's {name} have one that the evidence does not: {key}." for key in extra_keys)
    if actual.keys() == computed.keys() and len(recorded) != len(expected):
        yield f"The record's {name} list an entry twice."
    for key in (key for key in computed if key in actual):
        fields = actual[key] if recorded_fields_only else actual[key] | computed[key]
        if changes := [
            f"{field} is {computed[key].get(field)!r}, not {actual[key].get(field)!r}"
            for field in fields
            if field not in _IGNORED_FIELDS.get(name, ())
            and not _is_equal(field, actual[key].get(field), computed[key].get(field))
        ]:
            yield f"The evidence contradicts the record's {name} ({key}): {'; '.join(changes)}."


def _is_equal(field: str, actual: Any, expected: Any) -> bool:
    """Compare numbers with a tolerance, since floating-point sums differ in their last digits between machines."""
    if field == "items_needed" and actual and expected:
        return math.isclose(actual, expected, rel_tol=1e-3, abs_tol=1)
    if field == "details" and actual and expected and "subsets" in expected:
        actual, expected = (  # ties are ordered by id, which pseudonyms change
            details | {"subsets": sorted(details["subsets"], key=_get_subset_name)} for details in (actual, expected)
        )
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=1e-8, abs_tol=1e-8)
    return bool(actual == expected)


def _get_subset_name(subset: Json) -> str:
    return subset["name"] or ""


def _describe_first_difference(name: str, actual: Iterable[bytes], expected: Iterable[bytes]) -> str:
    for line_number, pair in enumerate(zip_longest(_iter_lines(actual), _iter_lines(expected), fillvalue=b""), 1):
        if pair[0] != pair[1]:
            actual_line, expected_line = (line[:300].decode(errors="replace").rstrip("\r") for line in pair)
            return f"{name}, line {line_number}, reads {actual_line!r}, but the evidence gives {expected_line!r}."
    return f"{name} does not end as it should."


def _iter_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    remainder = b""
    for chunk in chunks:
        *lines, remainder = (remainder + chunk).split(b"\n")
        remainder = remainder[:_COMPARED_LINE_BYTES]
        yield from (line[:_COMPARED_LINE_BYTES] for line in lines)
    yield remainder
