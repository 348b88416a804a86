"""Classifies the differences between two annotators' objects: missed, extra, loosely bounded or miscategorized."""

from typing import Literal

from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.pair_scores import PairScores
from agreegate.core.arrays import Array, find_unique

type Fault = Literal["missed", "extra", "boundary", "category"]
FAULTS: tuple[Fault, ...] = ("missed", "extra", "boundary", "category")
_REVERSED_FAULTS: dict[Fault, Fault] = {"missed": "extra", "extra": "missed"}

# At the question's threshold a loose boundary looks like one missed and one extra object, so faults use a lower one.
_OVERLAP_IOU = 0.1
_TIGHT_IOU = 0.75


class ObjectFaults:
    """The faults of each pair's first label, with the second as the reference."""

    def __init__(self, pairs: LabelPairs) -> None:
        self.pairs, self.min_iou = pairs, pairs.matches.min_iou
        self.tight_iou = max(self.min_iou, _TIGHT_IOU)
        self._matches = pairs.matches.replace_min_iou(min(self.min_iou, _OVERLAP_IOU))
        self._match_counts, self._scores = self._matches.sums["blind"] / 2, dict[Fault, PairScores]()

    def count_fault(self, fault: Fault, is_reversed: bool = False) -> PairScores:
        """Count the objects with ``fault``, of those that could have it. ``is_reversed`` exchanges the sides."""
        if fault not in self._scores:
            self._scores |= self._score_faults(fault)
        return self._scores[_REVERSED_FAULTS.get(fault, fault) if is_reversed else fault]

    def count_loose_matches(self, tight_iou: float) -> Array:
        """Return, per pair, how many overlapping objects have an IoU under ``tight_iou``."""
        return self._matches.count_loose_matches(tight_iou)

    def find_rows(self, fault: Fault, annotator: int | None = None) -> Array:
        """Return the ascending indices of the items with ``fault`` in any label, or in that of ``annotator``."""
        forward, backward = (self.count_fault(fault, is_reversed).errors > 0 for is_reversed in (False, True))
        if annotator is not None:
            forward &= self.pairs.first_annotators == annotator
            backward &= self.pairs.second_annotators == annotator
        return find_unique(self.pairs.rows[forward | backward])

    def _score_faults(self, fault: Fault) -> dict[Fault, PairScores]:
        """Return the scores of ``fault``, and of its reverse."""
        matched = self._match_counts
        if fault == "boundary":
            return {fault: PairScores(self.count_loose_matches(self.tight_iou), matched)}
        if fault == "category":
            return {fault: PairScores(self._matches.sums["disagreements"] / 2, matched)}
        first, second = self._matches.count_objects()
        return {"extra": PairScores(first - matched, first), "missed": PairScores(second - matched, second)}
