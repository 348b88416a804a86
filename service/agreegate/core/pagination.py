"""Pagination of list responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

# A document that this service does not define: a request body, or a labeling tool's payload.
type Json = dict[str, Any]


class Listing[T](TypedDict):
    """One page of a list. `next` is the cursor of the following page, or null on the last."""

    results: list[T]
    total: int
    next: str | None


@dataclass(frozen=True)
class Page:
    """``cursor`` is the number of results that earlier pages held."""

    limit: int = 100
    cursor: int = 0

    @property
    def window(self) -> slice:
        return slice(self.cursor, self.cursor + self.limit)

    def skip_rows(self, earlier: int) -> slice:
        """Return this page's slice of a sublist that starts after ``earlier`` results."""
        return slice(max(self.cursor - earlier, 0), max(self.cursor + self.limit - earlier, 0))

    def wrap_results[T](self, results: Sequence[T], total: int) -> Listing[T]:
        end = self.cursor + self.limit
        return {"results": list(results), "total": total, "next": str(end) if end < total else None}

    def slice_results[T](self, everything: Sequence[T]) -> Listing[T]:
        return self.wrap_results(everything[self.window], len(everything))


EVERYTHING = Page(limit=2**31 - 1)
