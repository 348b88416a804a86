"""How often a plan of the advised size passes the default gate, when the team's agreement is the one assumed."""

import argparse
from typing import NamedTuple

import numpy as np
from agreegate.analysis.gate.evaluation import evaluate_gate
from agreegate.analysis.gate.policy import Policy
from agreegate.analysis.sampling.draw import Draw, PlanRequest
from agreegate.analysis.sampling.power import find_required_size
from agreegate.core.arrays import EncodedColumn
from agreegate.ingest.batch import Batch

from benchmarks.simulation import build_batch, create_projection, record_batch, simulate_paired_labels

ANNOTATOR_COUNT = 6


class Team(NamedTuple):
    alpha: float
    shares: tuple[float, ...]
    scale: str = "nominal"
    error_model: str = "at random"  # or "uneven", among annotators, or "to a neighbour"


TEAMS = [
    Team(0.8, (0.5, 0.5)),
    Team(0.75, (0.5, 0.3, 0.2)),
    Team(0.9, (0.5, 0.3, 0.2)),
    Team(0.85, (0.9, 0.1)),
    Team(0.85, (0.97, 0.03)),
    Team(0.8, (0.025,) * 40),
    Team(0.8, (0.5, 0.3, 0.2), error_model="uneven"),
    Team(0.8, (0.1, 0.2, 0.4, 0.2, 0.1), "ordinal"),
    Team(0.8, (0.2,) * 5, "ordinal", "to a neighbour"),
]


def simulate_labels(rng, team, annotators):
    if team.error_model == "at random":
        return simulate_paired_labels(rng, len(annotators), team.shares, team.alpha)
    category_count = len(team.shares)
    truth = rng.choice(category_count, (len(annotators), 1), p=team.shares)
    if team.error_model == "uneven":
        accuracies = np.sqrt(team.alpha) + np.linspace(-0.09, 0.09, ANNOTATOR_COUNT)
        return np.where(
            rng.random(annotators.shape) < accuracies[annotators],
            truth,
            rng.choice(category_count, annotators.shape, p=team.shares),
        )
    # Steps up and down are equally likely, so uniform shares stay uniform. The rate is solved for the team's alpha.
    levels = np.arange(category_count)
    transitions = (
        np.eye(category_count)[np.minimum(levels + 1, category_count - 1)]
        + np.eye(category_count)[np.maximum(levels - 1, 0)]
    )
    rates = np.linspace(0, 1, 1001)
    means = (1 - rates[:, None]) * levels + rates[:, None] * (transitions @ levels) / 2
    rate = rates[np.abs(means.var(axis=1) / levels.var() - team.alpha).argmin()]
    return np.clip(
        truth + rng.choice([-1, 0, 1], annotators.shape, p=[rate / 2, 1 - rate, rate / 2]), 0, category_count - 1
    )


def measure_pass_rate(team, runs, seed=1):
    """Return the advised size, and the share of simulated teams that pass with it."""
    rng, policy, pass_count = np.random.default_rng(seed), Policy(), 0
    question = create_projection(len(team.shares), team.scale).get_question_labels().question
    shares = dict(zip(question.categories, team.shares, strict=True))
    weights = team.scale.replace("nominal", "identity")
    size = max(
        find_required_size(question, shares, team.alpha, policy.rules[0].min, weights, policy.confidence),
        policy.min_items,
    )
    ids = [f"item-{index}" for index in range(2 * size)]
    empty_column = EncodedColumn.from_constant(None, len(ids))
    for run in range(runs):
        projection = create_projection(len(team.shares), team.scale)
        record_batch(projection, Batch(EncodedColumn(ids, np.arange(len(ids))), empty_column, empty_column))
        drawn = Draw(
            projection, PlanRequest(size, run, range(ANNOTATOR_COUNT)), list(map(str, range(ANNOTATOR_COUNT)))
        ).drawn
        annotators, drawn_ids = (
            np.column_stack((drawn.first_annotator, drawn.second_annotator)),
            [ids[item] for item in drawn.item],
        )
        record_batch(projection, build_batch(projection, drawn_ids, simulate_labels(rng, team, annotators), annotators))
        # The simulated disputes are not decided, so the limit on blank final labels is left out.
        pass_count += evaluate_gate(projection, policy, is_release=False)["verdict"] == "pass"
    return size, pass_count / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    for team in TEAMS:
        size, rate = measure_pass_rate(team, runs)
        description = f"{len(team.shares)} {team.scale} classes, rarest {min(team.shares):.1%}"
        print(
            f"alpha {team.alpha:<5} {description:<36} errors {team.error_model:<15}{size:>6,} items {rate:>5.0%} pass",
            flush=True,
        )


if __name__ == "__main__":
    main()
