"""What the agreement of two labels means on each structured scale, before any correction for chance."""

from typing import NamedTuple, cast

import numpy as np

from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.core.arrays import Array
from agreegate.domain.questions import Question
from agreegate.domain.scales.ranking import RankingScale
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.rankings import RankingTable


class AgreementMetric(NamedTuple):
    name: str
    weights: str | None


class PairScores(NamedTuple):
    """Per pair of labels. The agreement of any set of pairs is 1 - sum(errors) / sum(totals)."""

    errors: Array
    totals: Array


def get_agreement_metric(question: Question, weights: str | None) -> AgreementMetric:
    return AgreementMetric("object_f1" if question.label_type.has_objects else "percent_agreement", weights)


def get_ranking_table(space: ValueSpace) -> RankingTable:
    return cast("RankingScale", space.question.label_type).get_table(space)


def score_pairs(pairs: LabelPairs, weights: str | None) -> PairScores:
    """Return the terms of ``get_agreement_metric``: objects, shared sub-questions, or one for each pair of texts."""
    space, scale = pairs.space, pairs.space.question.label_type
    if scale.has_objects:
        sums = pairs.matches.sums
        return PairScores(sums["objects"] - sums["same"], sums["objects"])
    if scale.is_ranking:
        return PairScores(*get_ranking_table(space).compare_rankings(pairs.first, pairs.second))
    distances = scale.compute_distances(space, pairs.first, pairs.second)
    return PairScores(np.ceil(distances) if weights == "identity" else distances, np.ones(len(distances)))
