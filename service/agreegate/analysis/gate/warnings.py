"""The findings that a gate result reports under any policy. None of them changes the verdict."""

from collections.abc import Iterator, Sequence
from string.templatelib import Template
from typing import Any, cast

import numpy as np

from agreegate.analysis.agreement.scoped_estimates import compute_estimates
from agreegate.analysis.gate.checks import is_at_least
from agreegate.analysis.gate.conditions import is_covered
from agreegate.analysis.gate.coverage import SINGLE_FLAG_COMBINATIONS
from agreegate.analysis.gate.policy import Policy
from agreegate.analysis.gate.results import UNNAMED_SOURCE, FeedGap, GateWarning
from agreegate.analysis.gate.scope import ResolvedScope
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.messages import Message, format_count
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.selection import Selection

_MAX_TESTED_STRATA = 1_000
MAX_WEAK_SUBSET_WARNINGS = 20


def collect_warnings(scope: ResolvedScope, policy: Policy, gaps: Sequence[FeedGap]) -> Iterator[GateWarning]:
    for labels in scope.question_label_sets:
        if not policy.safeguards:
            yield from _find_weak_strata(scope, policy, labels)
        yield from _find_unpaired_annotators(scope, labels)
        if label_count := _count_assisted_labels(scope, labels):
            reason = (
                t"Accepted predictions, which are not independent judgements: {format_count(label_count, 'label')}."
            )
            advice = t"Measure agreement on a sample labelled with predictions hidden."
            yield build_warning("assisted_labels", labels, reason, advice, labels=label_count)
        if not is_covered(policy, labels):
            reason = t"No blocking rule applies to this question, so the verdict says nothing about its labels."
            yield build_warning("unchecked_question", labels, reason, t"Add a rule for it to the policy.")
    for gap in gaps:
        tool, source, count = gap["tool"], gap["source"], format_count(abs(gap["gap"]), "annotation")
        if source == UNNAMED_SOURCE and gap["gap"] > 0:
            reason = t"{format_count(gap['gap'], 'change')} in {tool} arrived without content or could not be stored."
        elif gap["gap"] > 0:
            reason = t"{tool} project {source} reports {count} more than are known here: deliveries were missed."
        else:
            reason = t"{tool} project {source} reports {count} fewer than are known here: deliveries were missed."
        yield build_warning("feed_gap", None, reason, t"Import the tool's export, or sync with it.", **gap)


def build_warning(
    kind: str, labels: QuestionLabels | None, reason: Template, advice: Template, /, **fields: Any
) -> GateWarning:
    location = {"question": labels and labels.question.name, "guideline": labels and labels.version}
    return cast(GateWarning, {"kind": kind, **location, **fields, "reason": Message(reason), "advice": Message(advice)})


def _find_weak_strata(scope: ResolvedScope, policy: Policy, labels: QuestionLabels) -> Iterator[GateWarning]:
    """Test each stratum against the policy's first overall rule or, without one, the default policy's.

    These are the warnings of policy versions stored by 0.1.0. Later versions get those of ``weak_subsets``.
    """
    overall_rules = [rule for _, rule in policy.list_rules(labels.question) if rule.per is None]
    rule = max(overall_rules or [policy.get_overall_rule(labels.question)], key=lambda rule: rule.blocking)
    selection, confidence = scope.select_items(labels, policy.fresh_only), policy.get_interval_confidence()
    weak_strata = [
        (high, key, scoped)
        for key in scope.projection.stratum_keys
        if (only := _list_largest_strata(selection, key)) != []
        for scoped in compute_estimates(
            selection, rule.metric, weights=rule.weights, per=f"stratum:{key}", only=only, confidence=confidence
        )
        if (high := scoped.estimate["high"]) is not None and not is_at_least(high, rule.min)
    ]
    weak_strata.sort(key=lambda entry: (round(entry[0], 6), entry[1], entry[2].scope or ""))
    for high, key, scoped in weak_strata[:MAX_WEAK_SUBSET_WARNINGS]:
        if scoped.scope is None:
            reason = t"On the items without a {key}, {rule.metric} is at most {high:.3f}, under {rule.min:g}."
        else:
            reason = t"On the items of {key}:{scoped.scope}, {rule.metric} is at most {high:.3f}, under {rule.min:g}."
        advice = t'Release without them, or hold every stratum to the threshold with per = "stratum:{key}".'
        fields = {
            "key": key,
            "stratum": scoped.scope,
            "metric": rule.metric,
            "items": scoped.item_count,
            "min": rule.min,
        }
        fields |= {"value": scoped.estimate["value"], "low": scoped.estimate["low"], "high": high}
        yield build_warning("weak_stratum", labels, reason, advice, **fields)


def _list_largest_strata(selection: Selection, key: str) -> list[str | None] | None:
    """Return None for all strata. A nearly unique ``key`` has too many, and small strata have little power."""
    codes, values = selection.projection.get_stratum(key)
    if len(values) < _MAX_TESTED_STRATA:
        return None
    sizes = np.bincount(codes[selection.items] + 1, minlength=len(values) + 1)
    largest_codes = (sizes > max(1, int(np.sort(sizes)[-_MAX_TESTED_STRATA - 1]))).nonzero()[0] - 1
    return [None if code == MISSING_CODE else values[code] for code in largest_codes.tolist()]


def _find_unpaired_annotators(scope: ResolvedScope, labels: QuestionLabels) -> Iterator[GateWarning]:
    selection = scope.select_items(labels, sample="all")
    counts_by_flags = selection.label_counts.annotator_labels
    if not counts_by_flags[:, SINGLE_FLAG_COMBINATIONS].any():
        return
    has_overlap = selection.annotator_labels > 0
    if has_overlap[counts_by_flags.any(axis=1)].all():
        return
    label_counts = np.where(has_overlap, 0, scope.count_contributions(labels))
    if ids := [scope.projection.annotators[code] for code in label_counts.nonzero()[0].tolist()]:
        annotators, total = format_count(len(ids), "annotator"), int(label_counts.sum())
        reason = t"Nobody overlapped {annotators}, who gave {format_count(total, 'final label')}."
        advice = t"Have someone else label a sample of their items: no figure says anything about them."
        yield build_warning("no_overlap", labels, reason, advice, annotators=ids, labels=total)


def _count_assisted_labels(scope: ResolvedScope, labels: QuestionLabels) -> int:
    if not labels.assisted_label_count or scope.get_scope_mask(labels).all():
        return labels.assisted_label_count
    _, rows = labels.get_rows(scope.get_scope_mask(labels).nonzero()[0])
    return int(np.count_nonzero(rows["assisted"]))
