"""Flask's session cookie, which API requests neither read nor set."""

from flask import Flask, Request, request, session
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface


class DashboardSessionInterface(SecureCookieSessionInterface):
    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        return None if request.path.startswith("/api/") else super().open_session(app, request)

    def get_cookie_secure(self, app: Flask) -> bool:
        return is_https_request() or bool(session.get("https"))


def is_https_request() -> bool:
    """Return whether the client uses HTTPS, directly or to a proxy. A forged header only makes its cookie Secure."""
    forwarded, origin = request.headers.get("X-Forwarded-Proto", ""), request.headers.get("Origin", "")
    return request.is_secure or forwarded.startswith("https") or origin.startswith("https:")
