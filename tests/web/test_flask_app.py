"""Cached routes and buffered responses behave as Flask's own."""

from agreegate.web.flask_app import ServiceFlask
from flask import request


def test_a_cached_route_keeps_no_state_between_requests():
    app = ServiceFlask()

    @app.post("/projects/<slug>/")
    def echo_request(slug):
        request.view_args["slug"] = "changed"
        return [slug, request.args.get("page"), request.host]

    client = app.test_client()
    for page in "12":
        assert client.post(f"/projects/mail/?page={page}").json == ["mail", page, "localhost"]
        assert client.post("/projects/chat/", base_url="http://other").json == ["chat", None, "other"]
        assert client.post(f"/projects/mail?page={page}").location == f"http://localhost/projects/mail/?page={page}"
        assert client.get("/projects/mail/").status_code == 405
        assert set(client.options("/projects/mail/").allow) == {"POST", "OPTIONS"}


def test_a_head_response_has_the_length_of_its_omitted_body(api):
    responses = [api.app.test_client().open("/api/v1/projects", method=method) for method in ("GET", "HEAD")]

    assert responses[1].data == b""
    assert [response.content_length for response in responses] == [len(responses[0].data)] * 2
