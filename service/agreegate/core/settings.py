"""Settings from environment variables."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from agreegate.core.errors import InvalidInputError

_MIN_ADMIN_TOKEN_LENGTH = 16
_DEFAULT_WORKER_COUNT = min(os.process_cpu_count() or 1, 16)
_SECONDS_PATTERN = r"(?=.*[1-9])[0-9]{1,6}(\.[0-9]+)?"
_ORIGIN_PATTERN = r"https?://[\w.:\[\]-]{1,260}/?"
_PROXY_PATTERN = r"http://[^/\s]+:[0-9]{1,5}/?"
# Plain HTTP would expose the client secret and the ID token, so only a loopback host may use it.
_SECURE_ORIGIN_PATTERN = r"(https://[^/\s?#@]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?)"
_REQUIRED_OIDC_VARIABLES = ("AGREEGATE_OIDC_ISSUER", "AGREEGATE_OIDC_CLIENT_ID", "AGREEGATE_OIDC_CLIENT_SECRET")


@dataclass(frozen=True)
class OidcSettings:
    """The OpenID Connect provider, and the origin at which browsers reach this service."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    public_url: str

    @classmethod
    def from_environment(cls) -> Self | None:
        """Return None if none of ``_REQUIRED_OIDC_VARIABLES`` is set."""
        if not any(map(os.environ.get, _REQUIRED_OIDC_VARIABLES)):
            return None
        for variable in (*_REQUIRED_OIDC_VARIABLES, "AGREEGATE_PUBLIC_URL"):
            if not os.environ.get(variable):
                raise InvalidInputError(t"{variable} must be set to use single sign-on.")
        _read_variable("AGREEGATE_OIDC_ISSUER", rf"{_SECURE_ORIGIN_PATTERN}(/[^\s?#]*)?", "an https:// URL")
        issuer, client_id, client_secret = (os.environ[variable] for variable in _REQUIRED_OIDC_VARIABLES)
        return cls(issuer, client_id, client_secret, _read_public_url(f"{_SECURE_ORIGIN_PATTERN}/?") or "")


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="sqlite:///agreegate.db", repr=False)
    admin_token: str | None = field(default=None, repr=False)
    cache_mb: int = 2048
    worker_count: int = _DEFAULT_WORKER_COUNT
    log_level: str = "info"
    alert_seconds: float = 30
    alert_allow: tuple[str, ...] = ()
    alert_proxy: str | None = field(default=None, repr=False)
    public_url: str | None = None
    proxy_count: int = 0
    oidc: OidcSettings | None = None

    @classmethod
    def from_environment(cls) -> Self:
        admin_token = os.environ.get("AGREEGATE_ADMIN_TOKEN") or None
        if admin_token and len(admin_token) < _MIN_ADMIN_TOKEN_LENGTH:
            raise InvalidInputError(
                t"AGREEGATE_ADMIN_TOKEN must be at least {_MIN_ADMIN_TOKEN_LENGTH} characters long."
            )
        cache_mb = os.environ.get("AGREEGATE_CACHE_MB") or str(cls.cache_mb)
        if not cache_mb.isdecimal():
            raise InvalidInputError("AGREEGATE_CACHE_MB must be a whole number.")
        log_level = (os.environ.get("AGREEGATE_LOG_LEVEL") or cls.log_level).lower()
        if log_level not in ("debug", "info", "warning", "error"):
            raise InvalidInputError("AGREEGATE_LOG_LEVEL must be debug, info, warning or error.")
        return cls(
            log_level=log_level,
            database_url=os.environ.get("AGREEGATE_DATABASE_URL") or cls.database_url,
            admin_token=admin_token,
            cache_mb=int(cache_mb),
            worker_count=int(
                _read_variable("AGREEGATE_WORKERS", "[0-9]{1,2}", "an integer from 0 to 99") or cls.worker_count
            ),
            alert_seconds=float(
                _read_variable("AGREEGATE_ALERT_SECONDS", _SECONDS_PATTERN, "a number over 0") or cls.alert_seconds
            ),
            public_url=_read_public_url(),
            alert_allow=tuple(os.environ.get("AGREEGATE_ALERT_ALLOW", "").replace(",", " ").split()),
            alert_proxy=_read_variable("AGREEGATE_ALERT_PROXY", _PROXY_PATTERN, "of the form http://HOST:PORT"),
            proxy_count=int(_read_variable("AGREEGATE_PROXY_COUNT", "[0-9]", "an integer from 0 to 9") or 0),
            oidc=OidcSettings.from_environment(),
        )


def _read_public_url(pattern: str = _ORIGIN_PATTERN) -> str | None:
    url = _read_variable("AGREEGATE_PUBLIC_URL", pattern, "of the form https://HOST, without a path")
    return url and url.rstrip("/")


def _read_variable(variable: str, pattern: str, expected_format: str) -> str | None:
    value = os.environ.get(variable) or None
    if value and not re.fullmatch(pattern, value):
        raise InvalidInputError(t"{variable} must be {expected_format}.")
    return value
