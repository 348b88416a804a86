"""Sampled text distances, ranking standard errors and hierarchy sums, against exhaustive computations."""

import random

import numpy as np
import pytest
from agreegate.analysis.agreement.metrics import ALPHA, Coefficients
from agreegate.domain.questions import Question
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats import text_distances, text_index
from agreegate.stats.kappas import compute_kappa
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import ClusteredSample, Membership, WeightedSample
from pytest import approx
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from tests.domain import oracles


def fit_metric(question, items, metric=ALPHA, weights=None, sample=None, stale_values=()):
    labels = [question.parse_value(label) for labels in items for label in labels]
    codes = {value: code for code, value in enumerate(dict.fromkeys([*stale_values, *labels]))}
    lists = RaggedIndex.from_lengths(np.array(list(map(len, items))))
    sample = sample or WeightedSample(np.ones(len(items)))
    ratings = Ratings(sample, lists, np.zeros(len(labels), int), np.array([codes[key] for key in labels]), len(codes))
    return Coefficients(ratings, ValueSpace(question, list(codes))).fit_metric(metric, weights)


def simulate_texts(item_count, max_length, empty_share=0.0):
    generator, items = random.Random(3), []
    for _ in range(item_count):
        text = "".join(generator.choices("abcdefgh", k=generator.randint(max_length // 4, max_length)))
        copy = "".join(character for character in text if generator.random() < 0.6)
        items.append(["" if generator.random() < empty_share else label for label in (text, copy)])
    return items


def compute_matrix(first, second):
    return process.cdist(first, second, scorer=Levenshtein.normalized_distance, dtype=np.float64)


def compute_exact_alpha(items):
    texts = [text for labels in items for text in labels]
    observed = np.mean([Levenshtein.normalized_distance(*labels) for labels in items])
    return 1 - observed * len(texts) * (len(texts) - 1) / compute_matrix(texts, texts).sum()


@pytest.mark.parametrize("empty_share", [0, 0.3])
def test_the_sampled_chance_term_is_close_and_depends_only_on_the_values(empty_share):
    items = simulate_texts(1600, 30, empty_share)

    fit = fit_metric(Question("q", "text"), items, weights="edit")
    replica = fit_metric(Question("q", "text"), items[::-1], weights="edit", stale_values=["stale", "values"])

    assert 1e-9 < abs(fit.value - compute_exact_alpha(items)) < 0.002
    assert [replica.value, replica.se] == approx([fit.value, fit.se], abs=1e-12)


def test_the_chance_term_is_exact_at_two_thousand_labels_and_after_a_write():
    question, items = Question("q", "text"), simulate_texts(1000, 30)

    for current in (items[:-1], items, [*items[300:], *([text * 2 for text in pair] for pair in items[:300])]):
        assert fit_metric(question, current, weights="edit").value == approx(compute_exact_alpha(current), abs=1e-12)


def test_each_subset_has_its_own_chance_term():
    items, sizes = simulate_texts(1500, 30), [3, 40, 1457]
    sample = WeightedSample(np.ones(len(items)), np.arange(3).repeat(sizes), 3)

    values = fit_metric(Question("q", "text"), items, weights="edit", sample=sample).value

    assert values[:2] == approx([compute_exact_alpha(items[:3]), compute_exact_alpha(items[3:43])], abs=1e-12)
    assert values[2] == approx(compute_exact_alpha(items[43:]), abs=0.002)


def test_sampled_kappa_compares_texts_that_only_one_annotator_gave():
    first, second = map(list, zip(*simulate_texts(1200, 30), strict=True))
    distance, codes = ValueSpace(Question("q", "text"), first + second).get_distance("edit"), np.arange(len(first))
    matrix = compute_matrix(first, second)

    fit = compute_kappa(WeightedSample(np.ones(len(first))), codes, codes + len(first), 2 * len(first), distance)

    assert fit.value == approx(1 - matrix.diagonal().mean() / matrix.mean(), abs=0.005)


def test_long_texts_are_sampled_within_the_tolerance(monkeypatch):
    items = simulate_texts(40, 4000)
    monkeypatch.setattr(text_distances, "EXACT_WORK", 0)
    monkeypatch.setattr(text_index, "SAMPLE_WORK", 0)

    fit = fit_metric(Question("q", "text"), items, weights="edit")

    assert 1e-9 < abs(fit.value - compute_exact_alpha(items)) < 0.005


def simulate_rankings(item_count):
    generator, items = random.Random(5), []
    for _ in range(item_count):
        scores = {name: index / 4 + generator.gauss() for index, name in enumerate("abcde")}
        subsets = [generator.sample("abcde", generator.randint(3, 5)) for _ in range(generator.randint(2, 3))]
        items.append([sorted(names, key=lambda name: scores[name] + generator.gauss(0, 0.6)) for names in subsets])
    return items


@pytest.mark.parametrize("metric", [ALPHA, "percent_agreement"])
@pytest.mark.parametrize("cluster_size", [1, 4])
def test_the_standard_error_on_rankings_is_near_the_jackknifes(metric, cluster_size):
    question, items = Question("q", "ranking", tuple("abcde")), simulate_rankings(160)
    rows, cluster_count = np.arange(len(items)), len(items) // cluster_size
    sample = ClusteredSample(np.ones(len(items)), None, 1, Membership(rows, rows // cluster_size, len(items)))
    kept = [(cluster, row) for cluster in range(cluster_count) for row in rows if row // cluster_size != cluster]
    subsets = WeightedSample(np.ones(len(kept)), np.array(kept)[:, 0], cluster_count)

    fit = fit_metric(question, items, metric, sample=sample)
    replicates = fit_metric(question, [items[row] for _, row in kept], metric, sample=subsets).value

    assert replicates[0] == approx(oracles.compute_ranking_metrics(items[cluster_size:])[metric != ALPHA])
    assert fit.cluster_count == cluster_count
    assert fit.se == approx(np.sqrt((cluster_count - 1) * replicates.var()), rel=0.03)


def test_items_without_a_shared_pair_do_not_narrow_the_interval():
    question, items = Question("q", "ranking", tuple("abcde")), simulate_rankings(10)

    fit, padded = fit_metric(question, items), fit_metric(question, items + [[["a", "b"], ["c", "d"]]] * 100)

    for name in ("value", "se", "cluster_count", "smoothing_term"):
        assert getattr(padded, name) == approx(getattr(fit, name))


@pytest.mark.parametrize("power", [1, 2])
def test_hierarchical_sums_over_many_categories_equal_the_pairwise_sums(power):
    generator, names = random.Random(2), tuple(map(str, range(200)))
    parents = {name: generator.choice([*names[: int(name)], "root"]) for name in names[3:]}
    weights, oracle = np.array([generator.random() for _ in names]), oracles.build_hierarchical_distance(parents)
    distance = ValueSpace(Question("q", categories=names, parents=parents), names).get_distance("hierarchical")

    sums = distance.sum_distances(RaggedIndex(np.array([0, 200])), np.arange(200), weights, power)

    assert sums == approx(np.array([[oracle(first, second) ** power for second in names] for first in names]) @ weights)
