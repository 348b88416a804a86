"""The review queue's query on the dashboard: the API's filters, plus those that select the items of a gate's check."""

from dataclasses import replace

from marshmallow import Schema, fields

from agreegate.analysis.review.queue import DisputeFilter
from agreegate.core.pagination import Json
from agreegate.web.api.schemas.review import DisputePageQuery, DisputeQuery, OpenDisputeQuery


class _CheckFilters(Schema):
    no_majority = fields.Boolean()
    relabeled = fields.Boolean()


class OpenQueueQuery(OpenDisputeQuery, _CheckFilters):
    pass


class QueueQuery(DisputeQuery, _CheckFilters):
    pass


class QueuePageQuery(DisputePageQuery, _CheckFilters):
    pass


def build_queue_request(query: Json) -> DisputeFilter:
    """Convert a ``query`` loaded by one of this module's schemas."""
    request = DisputeQuery.to_dispute_filter(query)
    return replace(request, no_majority=query.get("no_majority", False), relabeled=query.get("relabeled", False))
