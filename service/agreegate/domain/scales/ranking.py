"""The scale whose label value orders categories, best first. A nested tuple is a tie, in the declared order."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import orjson

from agreegate.core import limits
from agreegate.core.errors import format_names
from agreegate.core.json_values import FormattedValue, dump_json
from agreegate.core.messages import Message
from agreegate.domain.scales.base import ALPHA, CellDecoder
from agreegate.domain.scales.categorical import parse_category
from agreegate.domain.scales.structured import StructuredScale

if TYPE_CHECKING:
    from agreegate.core.arrays import Array
    from agreegate.domain.scales.value_space import ValueSpace
    from agreegate.stats.linearization import CoefficientResult
    from agreegate.stats.ragged import RaggedIndex
    from agreegate.stats.rankings import RankingTable
    from agreegate.stats.ratings import ValueCounts

type Ranking = tuple[str | tuple[str, ...], ...]

_BREAKDOWN_METRICS = ("category_agreement", "category_kappa", "peer_kappa", "gold_accuracy", "self_agreement")
_FULL_WIDTH_SEPARATORS = str.maketrans("＞＝", ">=")
_RESERVED_CHARACTERS = frozenset(">=＞＝[")

_CACHE_ENTRY_BYTES = 110  # a cached encoding's key, header and slot


def list_ties(ranking: Sequence[Any]) -> list[Sequence[Any]]:
    """Return the categories at each position of ``ranking``, best first."""
    return [entry if isinstance(entry, list | tuple) else (entry,) for entry in ranking]


class RankingScale(StructuredScale[Ranking]):
    name = "ranking"
    value_type = tuple
    metric_weights = dict.fromkeys((ALPHA, "percent_agreement", *_BREAKDOWN_METRICS), ())
    fitted_metrics = (ALPHA, "percent_agreement")
    has_categories = is_ranking = True

    def parse_json(self, value: Any) -> Ranking:
        question = self.question
        if not isinstance(value, list | tuple) or not value or any(entry in ([], ()) for entry in value):
            raise ValueError(Message(t"{question.name!r} takes a non-empty list of categories, best first."))
        if sum(map(len, entries := list_ties(value))) > (limit := limits.RANKING_LENGTH):
            raise ValueError(Message(t"A ranking can have at most {limit:,} categories."))
        ties = [[parse_category(member, question) for member in entry] for entry in entries]
        if repeated := [name for name, count in Counter(name for tie in ties for name in tie).items() if count > 1]:
            raise ValueError(Message(t"Listed more than once: {format_names(repeated)}."))
        return tuple(tie[0] if len(tie) == 1 else tuple(sorted(tie, key=question.rank.__getitem__)) for tie in ties)

    def parse_cell(self, cell: Any, decoder: CellDecoder) -> Any:
        entries = self.parse_argument(cell) if isinstance(cell, str) else cell
        if not isinstance(entries, list | tuple):
            return entries
        return [
            [decoder.match_category(member, self.question) if isinstance(member, str) else member for member in tie]
            for tie in list_ties(entries)
        ]

    @staticmethod
    def parse_argument(text: str) -> Any:
        """Parse a JSON array, or categories joined by ``>`` and ``=``.

        >>> RankingScale.parse_argument("b > a=c"), RankingScale.parse_argument('["x > 1", "y"]')
        (['b', ['a', 'c']], ['x > 1', 'y'])
        """
        if text.lstrip().startswith("["):
            try:
                return orjson.loads(text)
            except orjson.JSONDecodeError:
                pass  # a category may start with a bracket
        ties = [list(map(str.strip, tie.split("="))) for tie in text.translate(_FULL_WIDTH_SEPARATORS).split(">")]
        return [tie[0] if len(tie) == 1 else tie for tie in ties]

    @staticmethod
    def format_cell(value: Ranking) -> str:
        """Join with ``>`` and ``=``. Use JSON if a category has a reserved character or surrounding whitespace.

        >>> RankingScale.format_cell(("b", ("a", "c"))), RankingScale.format_cell(("x > 1", "y"))
        ('b > a = c', '["x > 1","y"]')
        """
        ties = list_ties(value)
        if all(_RESERVED_CHARACTERS.isdisjoint(name) and name == name.strip() for tie in ties for name in tie):
            return " > ".join(map(" = ".join, ties))
        return dump_json(value).decode()

    @classmethod
    def build_export_cell(cls, value: Any) -> Any:
        """Gold from a version with another scale need not be a ranking, and is returned unchanged."""
        return FormattedValue(value, cls.format_cell(value)) if isinstance(value, tuple) and value else value

    def list_categories(self, value: Ranking) -> Iterable[str]:
        return chain.from_iterable(list_ties(value))

    def rename_categories(self, value: Ranking, renames: Mapping[str, str]) -> Ranking:
        """Categories that merge take the best of their positions."""
        ties, ranked = [], set[str]()
        for tie in list_ties(value):
            if names := {renames.get(name, name) for name in tie} - ranked:
                ties.append(list(names))
                ranked |= names
        return self.parse_json(ties)

    def list_members(self, values: Sequence[Ranking]) -> tuple[RaggedIndex, Array]:
        table = self._build_table(values)
        return table.lists, table.members

    def fit_metric(self, metric: str, weights: str | None, counts: ValueCounts, space: ValueSpace) -> CoefficientResult:
        coefficients = self.get_table(space).get_coefficients(counts)
        return coefficients.compute_alpha() if metric == ALPHA else coefficients.compute_percent_agreement()

    def compute_distances(self, space: ValueSpace, first: Array, second: Array) -> Array:
        """Return the mean distance over the pairs of categories that both rank, or 0 if there are none."""
        totals, shared_counts = self.get_table(space).compare_rankings(first, second)
        distances: Array = totals / shared_counts.clip(1)
        return distances

    def compute_medoid_costs(self, space: ValueSpace, first: Array, second: Array) -> tuple[Array, Array]:
        """Average over the pairs of the replaced ranking. An omitted pair costs 1, so ranking less is no advantage."""
        table = self.get_table(space)
        totals, shared_counts = table.compare_rankings(first, second)
        forward, backward = (
            (totals + pair_counts - shared_counts) / pair_counts.clip(1)
            for pair_counts in (table.pair_counts.take(second), table.pair_counts.take(first))
        )
        return forward, backward

    def get_table(self, space: ValueSpace) -> RankingTable:
        if (table := self._tables.get(space)) is None:
            table = self._tables[space] = self._build_table(space.label_values)
        return table

    @cached_property
    def _tables(self) -> WeakKeyDictionary[ValueSpace, RankingTable]:
        return WeakKeyDictionary()

    def _build_table(self, values: Sequence[Any]) -> RankingTable:
        from agreegate.stats.rankings import RankingTable

        return RankingTable(list(map(self._encode_ranking, values)), len(self.question.categories))

    @property
    def cache_nbytes(self) -> int:
        encoder: Any = vars(self).get("_encode_ranking")
        entry_count: int = encoder.cache_info().currsize if encoder else 0
        return entry_count * (_CACHE_ENTRY_BYTES + 4 * len(self.question.categories))

    @cached_property
    def _encode_ranking(self) -> Callable[[Ranking], bytes]:
        """Cached, so that a read after a write encodes only the new values."""
        rank = self.question.rank

        @cache
        def encode_ranking(ranking: Ranking) -> bytes:
            entries = sorted((rank[name], position) for position, tie in enumerate(list_ties(ranking)) for name in tie)
            return array("H", chain.from_iterable(entries)).tobytes()

        return encode_ranking
