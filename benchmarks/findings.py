"""The false positive rate of findings, and how often they rank an injected defect first, on simulated teams.

python -m benchmarks.findings
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from agreegate.analysis.agreement.findings import compute_findings
from agreegate.core.arrays import EncodedColumn
from agreegate.domain.questions import Question
from agreegate.domain.selection import Filters, Selection
from agreegate.ingest import in_memory
from agreegate.ingest.batch import Batch

OUTLIER_KINDS = {"weak_annotator", "weak_stratum", "swapped_labels"}


@dataclass(frozen=True)
class Team:
    """Annotators are equally accurate on all sources. With ``group`` over 1, a group's items are equally hard."""

    items: int = 400
    annotators: int = 6
    labels_per_item: int = 3
    shares: tuple[float, ...] = (0.4, 0.3, 0.2, 0.1)
    error_rate: float = 0.15
    sources: int = 4
    group: int = 1


UNIFORM = {
    "6 annotators, 3 an item": Team(),
    "2 annotators": Team(annotators=2, labels_per_item=2),
    "8 annotators, 2 an item": Team(annotators=8, labels_per_item=2),
    "a pilot of 40 items": Team(items=40, annotators=4, labels_per_item=4),
    "a crowd of 200, 40 sources": Team(items=1500, annotators=200, labels_per_item=5, sources=40),
    "a dominant class": Team(shares=(0.94, 0.06), error_rate=0.04),
    "nearly perfect": Team(annotators=20, error_rate=0.01),
    "very noisy": Team(annotators=20, error_rate=0.55),
    "documents of 10 items": Team(group=10, labels_per_item=2),
}
# Each defect, with the kind and evidence that the first finding must have.
DEFECTS = {
    "an annotator slips on 45% of items": ("weak_annotator", {"annotator": "a0"}),
    "everyone slips on 35% of one source": ("weak_stratum", {"stratum": "s0"}),
    "an annotator swaps two categories": ("swapped_labels", {"annotators": ["a0"], "categories": ["c1", "c2"]}),
    "two categories are mixed up 30% of the time": ("confused_categories", {"categories": ["c1", "c2"]}),
    "94% of items are of one category": ("dominant_category", {"category": "c0"}),
}


def simulate_findings(rng, team, kind=None):
    if kind == "dominant_category":
        team = replace(team, shares=(0.94, 0.03, 0.02, 0.01), error_rate=0.05)
    category_count, group_count = len(team.shares), team.items // team.group
    item = np.arange(team.items).repeat(team.labels_per_item)
    group = item // team.group
    annotator = (
        rng.random((group_count, team.annotators)).argsort()[:, : team.labels_per_item].repeat(team.group, 0).ravel()
    )
    source, error_rate = rng.integers(team.sources, size=group_count)[group], np.full(len(item), team.error_rate)
    if team.group > 1:
        error_rate *= 2 * rng.beta(0.5, 0.5, group_count)[group]
    error_rate[(kind == "weak_annotator") & (annotator == 0)] = 0.45
    error_rate[(kind == "weak_stratum") & (source == 0)] = 0.35
    label = rng.choice(category_count, team.items, p=team.shares)[item]
    label = (label + (rng.random(len(item)) < error_rate) * rng.integers(1, category_count, len(item))) % category_count
    is_swapped = {"swapped_labels": annotator == 0, "confused_categories": rng.random(len(item)) < 0.3}.get(kind, False)
    label = np.where(is_swapped & np.isin(label, (1, 2)), 3 - label, label)

    def build_column(prefix, codes):
        return EncodedColumn([f"{prefix}{code}" for code in range(codes.max() + 1)], codes)

    batch = Batch(
        build_column("i", item),
        build_column("a", annotator),
        build_column("c", label),
        strata={"source": build_column("s", source)},
    )
    projection = in_memory.create_projection(
        [Question("label", "nominal", tuple(f"c{code}" for code in range(category_count)))]
    )
    in_memory.apply_batch(projection, replace(batch, group=build_column("g", group) if team.group > 1 else None))
    return compute_findings(Selection(projection, Filters()))["results"]


def measure_false_positive_rate(rng, team, runs):
    return np.mean(
        [any(finding["kind"] in OUTLIER_KINDS for finding in simulate_findings(rng, team)) for _ in range(runs)]
    )


def measure_top_rank_rate(rng, team, kind, evidence, runs):
    top_findings = [finding for _ in range(runs) for finding in simulate_findings(rng, team, kind)[:1]]
    return (
        sum(
            finding["kind"] == kind and finding["evidence"] | evidence == finding["evidence"]
            for finding in top_findings
        )
        / runs
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("Runs that flag an annotator or a source of a uniform team (aim: under 10%)")
    for name, team in UNIFORM.items():
        print(f"  {name:<46}{measure_false_positive_rate(rng, team, options.runs):8.1%}", flush=True)
    teams = {"400 x 3": Team(), "800 x 2": Team(items=800, labels_per_item=2), "150 x 3": Team(items=150)}
    print(f"{'Runs that rank the defect first (aim: 90%); items x labels':<58}" + "".join(f"{n:>10}" for n in teams))
    for name, (kind, evidence) in DEFECTS.items():
        rates = [measure_top_rank_rate(rng, team, kind, evidence, options.runs) for team in teams.values()]
        print(f"  {name:<56}" + "".join(f"{rate:10.1%}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
