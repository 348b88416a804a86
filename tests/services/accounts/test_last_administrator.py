import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core.settings import Settings
from agreegate.services.accounts.tokens import Principal
from agreegate.services.context import open_service
from agreegate.web.app import create_app

from tests.support import InProcess, parse_response
from tests.web.dashboard.visiting import DashboardClient, extract_text


class ApiWithoutConfiguredToken(InProcess):
    """A replica that has no AGREEGATE_ADMIN_TOKEN."""

    def __init__(self, database_url):
        self.database_url, self.service = database_url, open_service(Settings(database_url))
        self.app = create_app(self.service)

    def create_admin(self, project=None):
        return self.service.tokens.create_token(Principal("admin"), "admin", project)


@pytest.fixture
def replica(new_database):
    with ApiWithoutConfiguredToken(new_database()) as api:
        yield api


def test_the_last_administrator_is_revoked_only_after_another_is_created(replica):
    admin = replica.create_admin()
    replica.http, path = replica.as_token(admin["token"]), f"/tokens/{admin['id']}"
    replica.create_admin(replica.create_project().slug)
    replica.create_token("review")

    assert "last administrator" in parse_response(replica.http.delete(path), 409)["detail"]
    dashboard = DashboardClient(replica, admin["token"])
    assert f"{path}/revoke" not in dashboard.get("/tokens").text
    assert "Create another one" in extract_text(dashboard.post(f"{path}/revoke", status=409))

    replica.create_token("admin")
    assert dashboard.post(f"{path}/revoke").url.path == "/signin"
    parse_response(replica.http.get("/tokens"), 401)


def test_a_configured_token_counts_as_an_administrator(replica):
    admin = replica.create_admin()
    with InProcess(replica.database_url) as api:
        parse_response(api.as_token(admin["token"]).delete(f"/tokens/{admin['id']}"), 204)


@pytest.mark.parametrize("is_mutual", [False, True])
def test_concurrent_revocations_on_two_replicas_leave_one_administrator(replica, is_mutual):
    def revoke_token(api, actor, target):
        http = api.as_token(actor["token"])
        barrier.wait()
        return http.delete(f"/tokens/{target['id']}").status_code

    barrier, survivor = threading.Barrier(2), replica.create_admin()
    with ApiWithoutConfiguredToken(replica.database_url) as other, ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            admins = [survivor, replica.create_admin()]
            statuses = pool.map(revoke_token, (replica, other), admins, admins[::-1] if is_mutual else admins)

            assert sorted(statuses) == [204, 401 if is_mutual else 409]
            (survivor,) = (admin for admin in admins if admin["id"] == replica.service.tokens.get_last_admin_id())
