"""The accuracy of the vote and Dawid-Skene against gold."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from agreegate.analysis.agreement.estimates import round_finite
from agreegate.analysis.agreement.subsets import build_ratings
from agreegate.analysis.review.model_cache import get_incompatibility, get_model
from agreegate.analysis.review.suggestions import find_most_probable
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.messages import Message
from agreegate.domain.scales.categorical import find_top_counts
from agreegate.domain.selection import Filters, Selection
from agreegate.services.review.results import ConsensusAccuracy
from agreegate.stats.ratings import ValueCounts
from agreegate.stats.samples import WeightedSample
from agreegate.storage.project_store import ProjectStore

_SIGNIFICANCE_LEVEL = 0.05


def evaluate_consensus(store: ProjectStore, slug: str, filters: Filters, as_of: int | None = None) -> ConsensusAccuracy:
    """Return each method's accuracy on the items with gold and two or more labels. Neither is fitted on the gold.

    A tie of k values that includes the gold value scores 1/k.
    """
    with store.get_snapshot(slug, as_of) as project:
        selection = Selection(project.projection, replace(filters, sample=filters.sample or "all"))
        question, counts = selection.question_labels.question, selection.label_counts
        gold = selection.get_gold_codes()[0]
        items = selection.items[gold[selection.items] != MISSING_CODE]
        ratings = build_ratings(counts, WeightedSample(np.ones(len(items))), counts.pattern_codes.take(items))
        is_applicable = len(items) > 0 and question.label_type.is_single_category
        model, position = get_model(selection, exact=True) if is_applicable else None, project.projection.position
    result: ConsensusAccuracy = {
        "question": question.name,
        "guideline": selection.question_labels.version,
        "position": position,
        "items": len(items),
        "vote": None,
        "dawid_skene": None,
        "better": None,
        "p_value": None,
        "reason": None,
        "clear": False,
    }
    if is_applicable:
        vote_scores = _score_vote(ratings.value_counts, gold[items])
        result["vote"] = round_finite(vote_scores.mean())
    if model is None:
        no_items = Message("No item has both gold and two counted labels.")
        result["reason"] = get_incompatibility(question) if len(items) else no_items
        return result
    is_top = find_most_probable(model.result().predict_probabilities(ratings))
    model_scores = is_top[np.arange(len(items)), gold[items]] / is_top.sum(axis=1)
    wins, losses = int((model_scores > vote_scores).sum()), int((model_scores < vote_scores).sum())
    p_value = min(2 * float(bdtr(min(wins, losses), wins + losses, 0.5)), 1)
    result["dawid_skene"], result["p_value"] = round_finite(model_scores.mean()), round_finite(p_value)
    if gain := round_finite((model_scores - vote_scores).mean()):
        result["better"] = "dawid_skene" if gain > 0 else "vote"
        is_consistent = (wins > losses) == bool(model_scores.sum() > vote_scores.sum())
        result["clear"] = p_value < _SIGNIFICANCE_LEVEL and is_consistent
    return result


def _score_vote(counts: ValueCounts, gold: Array) -> Array:
    index, is_top = counts.lists, find_top_counts(counts)[1]
    scores: Array = index.sum_rows(is_top & (counts.codes == index.broadcast_rows(gold))) / index.sum_rows(is_top)
    return scores
