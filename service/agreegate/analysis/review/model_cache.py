"""Caches one fitted Dawid-Skene model per LabelCounts.

A suggestion always uses its item's current labels. Only the annotators' confusion matrices can lag, and a few more
labels hardly change them, so a large project refits in the background while requests use the previous fit.
"""

import threading
import time
from concurrent.futures import Future
from weakref import WeakKeyDictionary

import numpy as np

from agreegate.analysis.agreement.subsets import build_ratings
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.messages import Message
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.questions import Question
from agreegate.domain.selection import Selection
from agreegate.stats.dawid_skene import DawidSkene, fit_dawid_skene
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample

_MIN_CACHED_LABELS = 1_000  # a smaller project is refitted after every write
_MAX_DRIFT = 0.02  # of the number of labels
_COOLDOWN_FACTOR = 20  # times as long as a fit took, before the next
_MIN_COOLDOWN_SECONDS = 2


class _Fit:
    def __init__(self, ratings: Ratings, position: int, label_count: int, previous: Future[DawidSkene] | None) -> None:
        self.position, self.label_count, self._previous = position, label_count, previous
        self.model: Future[DawidSkene] = Future()
        self.cooldown_end = np.inf
        threading.Thread(target=self._fit_model, args=(ratings,), name="dawid-skene", daemon=True).start()

    @property
    def available_model(self) -> Future[DawidSkene]:
        return self._previous or self.model

    def _fit_model(self, ratings: Ratings) -> None:
        start = time.monotonic()
        try:
            self.model.set_result(fit_dawid_skene(ratings))
        except Exception as error:
            self.model.set_exception(error)
        self._previous, end = None, time.monotonic()
        self.cooldown_end = end + max(_COOLDOWN_FACTOR * (end - start), _MIN_COOLDOWN_SECONDS)


_FITS: WeakKeyDictionary[LabelCounts, _Fit] = WeakKeyDictionary()


def get_incompatibility(question: Question) -> str:
    """Return the reason why ``get_model`` returns None for ``question``."""
    limit, name = limits.DAWID_SKENE_CATEGORIES, question.name
    return Message(t"Dawid-Skene needs a single-choice question of at most {limit} categories, unlike {name!r}.")


def get_model(selection: Selection, exact: bool = False) -> Future[DawidSkene] | None:
    """Return a model of all the question's counted labels, or None if it is incompatible. Await it outside the lock.

    If ``exact``, the model is fitted at the current position.
    """
    question = selection.question_labels.question
    if not question.label_type.is_single_category or len(question.categories) > limits.DAWID_SKENE_CATEGORIES:
        return None
    counts, position = selection.label_counts, selection.projection.position
    fit, total = _FITS.get(counts), int(counts.annotator_labels.sum())
    if fit is None or fit.position != position:
        if fit is None or exact or total < _MIN_CACHED_LABELS or abs(total - fit.label_count) > _MAX_DRIFT * total:
            fit = _FITS[counts] = _Fit(_build_paired_ratings(counts), position, total, None)
        elif time.monotonic() > fit.cooldown_end:
            fit = _FITS[counts] = _Fit(_build_paired_ratings(counts), position, total, fit.model)
    return fit.model if exact else fit.available_model


def _build_paired_ratings(counts: LabelCounts) -> Ratings:
    """Omit single-label items, which carry no information about their annotator."""
    codes, patterns = counts.pattern_codes, counts.response_patterns
    item_counts = np.bincount(codes[codes != MISSING_CODE], minlength=len(patterns))
    paired_codes = ((item_counts > 0) & (np.diff(patterns.offsets) > 1)).nonzero()[0]
    return build_ratings(counts, WeightedSample(item_counts.take(paired_codes)), paired_codes)
