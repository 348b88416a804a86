"""The objects that one running service shares between requests."""

from dataclasses import dataclass

from agreegate.core.limits import MIB
from agreegate.core.settings import Settings
from agreegate.services.accounts.cookie_keys import get_cookie_key
from agreegate.services.accounts.throttle import Throttle
from agreegate.services.accounts.tokens import TokenStore
from agreegate.services.connectors.webhooks import WebhookReceiver
from agreegate.services.labels.recording import GroupCommitter
from agreegate.storage.cache_budget import Budget, CacheBudget
from agreegate.storage.database import Database
from agreegate.storage.migration import migrate_database
from agreegate.storage.project_store import ProjectStore


@dataclass(frozen=True)
class Service:
    settings: Settings
    store: ProjectStore
    tokens: TokenStore
    group_committer: GroupCommitter
    webhooks: WebhookReceiver
    throttle: Throttle


def open_service(settings: Settings) -> Service:
    """Connect to the database, creating or migrating it."""
    database = Database(settings.database_url)
    migrate_database(database)
    return build_service(settings, database, CacheBudget(settings.cache_mb * MIB))


def build_service(settings: Settings, database: Database, budget: Budget) -> Service:
    """``database`` is at the latest revision. This waits for no writer, so a process restarts even during an import."""
    store, throttle = ProjectStore(database, budget), Throttle(database, get_cookie_key(database))
    return Service(
        settings,
        store,
        TokenStore(database, settings.admin_token),
        GroupCommitter(store),
        WebhookReceiver(store),
        throttle,
    )
