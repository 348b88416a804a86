"""Request state that the queue page and the decision page share."""

from flask import session

from agreegate.core.pagination import Json
from agreegate.services.accounts.tokens import hash_token
from agreegate.services.review.claims import Claimant
from agreegate.web.api.context import get_principal
from agreegate.web.dashboard.dispute_filters import OpenQueueQuery
from agreegate.web.dashboard.urls import get_query_parameters

_FILTER_NAMES = tuple(field.data_key or name for name, field in OpenQueueQuery().fields.items() if name != "item")


def get_claimant() -> Claimant:
    """The holder is the session, so that two browsers that sign in with one token do not share claims."""
    return Claimant(get_principal().name, hash_token(session["secret"]))


def get_queue_parameters(source: str, target: str) -> Json:
    """Return the queue's filters, with the item filter renamed from ``source`` to ``target``.

    That filter is ``item`` on the queue page, and ``only`` on the decision page, whose ``item`` is the displayed one.
    """
    return get_query_parameters(*_FILTER_NAMES) | {target: get_query_parameters(source).get(source)}
