"""The gate's result types. An optional key of a check, policy or scope is absent from documents stored by 0.1.0."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

type Verdict = Literal["pass", "insufficient", "fail"]
type CheckScope = str | list[str] | None
type _RuleCause = Literal["below_threshold", "undefined", "too_few_items", "no_interval", "wide_interval", "no_match"]
type _SampleCause = Literal[
    "nothing_fresh", "dependent_labels", "low_overlap", "small_sample", "unsampled", "incomplete_model"
]
type _SetupCause = Literal["too_many_checks", "empty_scope", "no_rule", "annotator_identity", "retired_category"]
type WeakCause = Literal[
    "weak_stratum", "weak_period", "weak_relabeling", "weak_targeted", "weak_annotator", "weak_gold", "weak_category"
]
type Cause = _RuleCause | _SampleCause | _SetupCause | WeakCause | Literal["held_labels", "feed_gap", "unresolved"]

_DateRange = TypedDict("_DateRange", {"from": str | None, "to": str | None}, total=False)


class ScopeDocument(_DateRange):
    """The items that a verdict covers. `from` is inclusive and `to` exclusive."""

    guideline: str | None
    strata: dict[str, list[str]]
    omit: NotRequired[list[str]]


class WaiverDocument(TypedDict):
    """A waiver of one safeguard. A null `scope` or `question` matches all."""

    cause: str
    reason: str
    scope: CheckScope
    question: str | None
    for_models: NotRequired[Annotated[bool, "If true, it covers checks on models; if absent, only the humans'."]]


class RuleDocument(TypedDict):
    """A threshold on one metric."""

    metric: str
    min: float
    compare: Literal["low", "value"]
    weights: str | None
    question: str | None
    blocking: bool
    per: str | None
    only: list[CheckScope] | None
    min_iou: NotRequired[float]


class PolicyVersion(TypedDict):
    """Identifies one version of a policy."""

    name: str
    version: int


class PolicyDocument(PolicyVersion):
    """One version of a policy, with its defaults filled in."""

    rules: list[RuleDocument]
    min_items: int
    fresh_only: bool
    confidence: float | None
    min_overlap: float | None
    max_unresolved: int | None
    complete_feed: bool
    numeric_final: Literal["majority", "median"]
    waivers: NotRequired[list[WaiverDocument]]
    accept_model: NotRequired[Annotated[str, "The model whose labels are released where no human gave one."]]
    safeguards: NotRequired[Annotated[bool, "Absent from versions that Agreegate 0.1.0 stored, which have none."]]
    position: int | None
    rules_position: NotRequired[Annotated[int | None, "The position of the rules, if an earlier version posted them."]]


class GateCheck(TypedDict):
    """The outcome of one rule, safeguard or condition on one subset."""

    metric: Annotated[str, "A metric, or the name of another check, such as `coverage`."]
    verdict: Verdict
    blocking: bool
    question: str | None
    guideline: str | None
    per: str | None
    scope: Annotated[CheckScope, "The category, pair, annotator, stratum or period."]
    weights: str | None
    items: int | None
    value: float | None
    low: float | None
    high: float | None
    min: float | None
    max: int | None
    min_items: int | None
    compare: Literal["low", "value", "high"] | None
    items_needed: int | None
    rule: Annotated[int | None, "The index in the policy's `rules`, from 0."]
    cause: Annotated[Cause | None, "Why the check did not pass."]
    reason: str | None
    advice: str | None
    details: NotRequired[Annotated[dict[str, Any] | None, "The parameters of the remedy; depends on `cause`."]]
    waiver: NotRequired[Annotated[WaiverDocument | None, "The waiver that makes the check non-blocking."]]
    min_iou: NotRequired[Annotated[float | None, "The rule's `min_iou`, if it overrides the question's."]]
    model: NotRequired[Annotated[str, "The model that the check compares with the humans."]]


class GateWarning(_DateRange):
    """A finding that does not change the verdict. `kind` determines the optional keys."""

    kind: WeakCause | Literal["no_overlap", "assisted_labels", "unchecked_question", "feed_gap"]
    question: str | None
    guideline: str | None
    reason: str
    advice: str
    metric: NotRequired[str]
    weights: NotRequired[str | None]
    value: NotRequired[float | None]
    low: NotRequired[float | None]
    high: NotRequired[float]
    min: NotRequired[float]
    items: NotRequired[int]
    per: NotRequired[str | None]
    scope: NotRequired[str | None]
    key: NotRequired[str]
    stratum: NotRequired[str | None]
    single_label_items: NotRequired[int]
    annotators: NotRequired[list[str]]
    labels: NotRequired[int]
    tool: NotRequired[str]
    source: NotRequired[str]
    gap: NotRequired[int]
    model: NotRequired[str]


class GateResult(TypedDict):
    """The verdict on a scope under a policy, at one position in the project's log."""

    verdict: Verdict
    policy: PolicyVersion
    position: int
    scope: ScopeDocument
    bound: NotRequired[Literal["sequential", "fixed"]]
    confidence: Annotated[float | None, "The level of the fixed interval."]
    checks: list[GateCheck]
    warnings: list[GateWarning]
    model: NotRequired[Annotated[str, "The query's `model`. Such a verdict releases nothing."]]
    question: NotRequired[Annotated[str | None, "The query's `question`, if it has a `model`."]]


# The source of deliveries that lack a payload or failed in the queue. Its gap counts them until the next export.
UNNAMED_SOURCE = "?"


class FeedGap(TypedDict):
    """A tool project's annotation count, minus the count that was delivered."""

    tool: str
    source: str
    gap: int
