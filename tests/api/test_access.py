import stat

import pytest

from app.access.key import stored_key
from tests.api.server import Server, ok, problem


@pytest.mark.parametrize(
    "host", ["evil.example", "localhost.evil.example:8000", "127.0.0.1.evil.example", "["]
)
def test_without_a_key_a_foreign_host_header_is_refused(api, host):
    problem(api.get("/models", headers={"Host": host}), 403, "foreign_host")
    problem(api.post("/models/m/predict", headers={"Host": host}), 403, "foreign_host")


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://127.0.0.1:1"])
def test_without_a_key_a_foreign_origin_header_is_refused(api, origin):
    problem(api.post("/datasets", content="x\n1\n", headers={"Origin": origin}), 403, "foreign_origin")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:8000", "[::1]:8000"])
def test_our_own_pages_get_in_under_any_loopback_name(api, host):
    assert "items" in ok(api.get("/models", headers={"Host": host, "Origin": f"http://{host}"}))


def test_a_key_closes_everything_but_health(tmp_path):
    key = {"Authorization": "Bearer sesame"}
    with Server(tmp_path, api_key="sesame") as server:
        api = server.api
        paths = ok(api.get(f"{server.url}/openapi.json", headers=key))["paths"]
        routes = [
            (method, path) for path in paths for method in paths[path] if not path.startswith("/health/")
        ]
        for method, path in [*routes, ("get", "/docs"), ("get", "/openapi.json"), ("get", "/health/other")]:
            problem(api.request(method, server.url + path), 401, "unauthorized")
        for wrong in (b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer \xff"):
            assert (
                api.get("/models", headers={b"Authorization": wrong}).headers["www-authenticate"] == "Bearer"
            )
        ok(api.get(f"{server.url}/health/live"))
        ok(api.get("/models", headers=key | {"Host": "woodlot.example"}))


def test_beyond_loopback_a_key_is_made_and_kept_private(tmp_path):
    with Server(tmp_path, "--host", "0.0.0.0", api_key="") as server:
        path = server.data_dir / "api-key"
        key = path.read_text().strip()
        problem(server.api.get("/models"), 401)
        ok(server.api.get("/models", headers={"Authorization": f"Bearer {key}"}))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert str(path) in server.log.read_text()
    assert key not in server.log.read_text()
    assert stored_key(server.data_dir) == key
