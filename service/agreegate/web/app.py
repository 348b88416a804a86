"""Builds the Flask application."""

from flask import Flask
from werkzeug.middleware.proxy_fix import ProxyFix

from agreegate.services.context import Service
from agreegate.web.api.errors import build_problem_response
from agreegate.web.api.openapi import build_docs_blueprint
from agreegate.web.api.parsing import drain_body
from agreegate.web.api.resources import (
    activity,
    agreement,
    alerts,
    connectors,
    erasure,
    gate,
    imports,
    labels,
    model_inference,
    projects,
    releases,
    review,
    sampling,
    tokens,
    users,
)
from agreegate.web.api.routing import RowId
from agreegate.web.dashboard.site import add_dashboard
from agreegate.web.flask_app import ServiceFlask
from agreegate.web.monitoring import install_monitoring

FEATURES = [
    projects.routes,
    labels.routes,
    imports.routes,
    connectors.routes,
    agreement.routes,
    model_inference.routes,
    gate.routes,
    releases.routes,
    review.routes,
    sampling.routes,
    alerts.routes,
    activity.routes,
    erasure.routes,
    tokens.routes,
    users.routes,
]


def create_app(service: Service) -> Flask:
    app = ServiceFlask()
    app.extensions["agreegate"] = service
    if service.settings.proxy_count:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=service.settings.proxy_count, x_proto=0)  # type: ignore[method-assign]
    app.url_map.converters["int"] = RowId
    app.register_error_handler(Exception, build_problem_response)
    app.after_request(drain_body)
    install_monitoring(app, service.store)
    for routes in FEATURES:
        routes.register_routes(app)
    app.register_blueprint(build_docs_blueprint(FEATURES))
    add_dashboard(app, service)

    @app.get("/healthz")
    def check_health() -> dict[str, str]:
        service.store.check_health()
        return {"status": "ok"}

    return app
