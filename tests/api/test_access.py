import re
import stat
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from sqlalchemy import text

import woodlot
from harness.server import Server, bearer, eventually, ok, problem
from harness.stores import from_another_host, open_backend, stores
from woodlot.formats import native
from woodlot_server.access import service
from woodlot_server.access.key import stored_key
from woodlot_server.access.schemas import KeyRequest
from woodlot_server.core.scopes import needs, scope_finder
from woodlot_server.core.settings import Settings
from woodlot_server.main import create_api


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


ROUTES = [
    (method, route.path)
    for route in iter_route_contexts(create_api(Settings()).routes)
    for method in route.methods or ["GET"]
]


def filled(path):
    return re.sub(r"\{.*?\}", "1", path)


def create_key(api, scope, **headers):
    return api.post("/keys", json={"name": f"for {scope}", "scope": scope}, headers=headers)


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    """A server on loopback that was closed by making keys; its client has none."""
    with Server(tmp_path_factory.mktemp("closed"), "--no-worker") as server:
        problem(create_key(server.api, "predict"), 409, "admin_key_needed")
        admin = ok(create_key(server.api, "admin"), 201)
        server.keys = {"admin": admin}
        for scope in ("train", "predict"):
            server.keys[scope] = ok(create_key(server.api, scope, **bearer(admin["key"])), 201)
        server.as_ = {scope: bearer(key["key"]) for scope, key in server.keys.items()}
        yield server


def test_every_route_but_health_and_the_sign_in_page_needs_a_key(closed):
    others = [("GET", "/health/other"), ("POST", "/health/live"), ("GET", "/static-offline-docs/favicon.png")]
    statuses = {
        (method, path): closed.api.request(method, closed.url + filled(path)).status_code
        for method, path in ROUTES + others
    }
    assert {route: status for route, status in statuses.items() if status != 401} == {
        ("GET", "/health/live"): 200,
        ("GET", "/health/ready"): 200,
        ("GET", "/"): 200,
        ("GET", "/console/{path:path}"): 404,
        ("GET", "/session"): 200,
    }
    for wrong in (b"Bearer", b"Bearer sesame", b"Basic sesame", b"Bearer \xff"):
        reply = closed.api.get("/models", headers={b"Authorization": wrong})
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    ok(closed.api.get("/models", headers=closed.as_["predict"] | {"Host": "woodlot.example"}))


def test_each_scope_opens_only_its_routes(closed):
    def refused(scope):
        return {
            (method, path)
            for method, path in ROUTES
            if closed.api.request(method, closed.url + filled(path), headers=closed.as_[scope]).status_code
            in (401, 403)
        }

    def is_for_admins(method, path):
        return method in ("PUT", "DELETE") or path.endswith("/rollback") or path.startswith("/api/v1/keys")

    by_predict, by_train = refused("predict"), refused("train")
    assert refused("admin") == set()
    api_routes = {route for route in ROUTES if route[1].startswith(("/api/", "/v1", "/v2", "/mlflow"))}
    assert by_train & api_routes == {route for route in api_routes if is_for_admins(*route)}, (
        "a new route declares its scope with @needs"
    )
    assert {route for route in api_routes - by_predict if route[1].startswith("/api/")} <= {
        ("GET", "/api/v1/models"),
        ("GET", "/api/v1/models/{ref}"),
        ("GET", "/api/v1/models/{name}/versions"),
        ("POST", "/api/v1/models/{ref}/predict"),
        ("POST", "/api/v1/models/{ref}/explain"),
    }
    assert ("POST", "/api/v1/models/{ref}/predict") not in by_predict
    assert all(path.startswith("/api/") for _, path in by_predict & api_routes), (
        "protocols are for predicting"
    )
    problem(closed.api.get("/added-later", headers=closed.as_["train"]), 403, "insufficient_scope")


def test_only_a_key_that_may_train_reads_a_warning_that_quotes_a_row(closed):
    frame = pl.DataFrame({"x": np.arange(100) / 3, "y": [*(i % 70 for i in range(99)), 987_654]})
    with pytest.warns(woodlot.WoodlotWarning, match="987654"):
        model = woodlot.train(frame, "y", algorithm="tree")
    # As release 0.1 wrote its files and kept its versions.
    card = model.card.model_copy(update={"params": model.params | {"target_range": [0, 987_654]}})
    extras = {"details": np.frombuffer(card.model_dump_json().encode(), np.uint8)}
    file, api = native.dumps(replace(model.tree_model, extras=extras)), closed.api
    ok(api.post("/models/quoting/import", content=file, headers=closed.as_["admin"]), 201)
    for path in ("/models/quoting", "/models/quoting/versions"):
        assert api.get(path, headers=closed.as_["train"]).text.count("987654") == 2
        assert "987654" not in str(ok(api.get(path, headers=closed.as_["predict"])))
    exported = woodlot.load(api.get("/models/quoting/export", headers=closed.as_["train"]).content)
    assert "987654" not in exported.card.model_dump_json()
    ok(api.delete("/models/quoting", headers=closed.as_["admin"]), 204)


def test_a_route_that_declares_no_scope_needs_admin_even_where_an_open_route_matches_too():
    api = FastAPI()
    api.get("/things/secret")(lambda: None)
    api.get("/things/{name}")(needs("nothing")(lambda name: None))
    scope_needed = scope_finder(api.routes)
    assert scope_needed("GET", "/things/a") == scope_needed("HEAD", "/things/a") == "nothing"
    for request in [("GET", "/things/secret"), ("POST", "/things/a"), ("GET", "/things/a/b")]:
        assert scope_needed(*request) == "admin"


def test_a_revoked_key_stops_working_and_the_last_admin_key_stays(closed):
    api, admin = closed.api, closed.as_["admin"]
    key = ok(create_key(api, "admin", **admin, **{"Idempotency-Key": "once"}), 201)
    assert key["id"] in problem(create_key(api, "admin", **admin, **{"Idempotency-Key": "once"}), 409)
    ok(api.get("/keys", headers=bearer(key["key"])))
    ok(api.delete(f"/keys/{key['id']}", headers=admin), 204)
    problem(api.get("/keys", headers=bearer(key["key"])), 401)
    problem(api.delete(f"/keys/{closed.keys['admin']['id']}", headers=admin), 409, "admin_key_needed")


def test_keys_made_and_revoked_on_another_host_count_here(closed, tmp_path):
    with open_backend(**from_another_host(closed.folder, tmp_path)) as other_host:
        key = service.create_key(other_host, KeyRequest(name="far", scope="predict"))
        ok(closed.api.get("/models", headers=bearer(key.key)))
        service.revoke_key(other_host, key.id)
    eventually(lambda: closed.api.get("/models", headers=bearer(key.key)).status_code == 401)


def test_no_secret_is_stored_listed_or_logged(closed):
    listed = closed.api.get("/keys", headers=closed.as_["admin"]).text
    with open_backend(**stores(closed.folder)) as backend, backend.database.read() as session:
        stored = str(session.execute(text("SELECT * FROM api_keys")).all())
    for key in closed.keys.values():
        assert key["id"] in listed
        assert key["id"] in stored
        assert key["key"] not in listed + stored + closed.log.read_text()


def test_a_browser_opens_the_docs_with_a_key_as_the_password_and_nothing_else(closed):
    api, password = closed.api, ("anyone", closed.keys["admin"]["key"])
    assert re.fullmatch('Basic realm="[^"]+"', api.get(f"{closed.url}/docs").headers["www-authenticate"])
    page = api.get(f"{closed.url}/docs", auth=password).text
    for path in ("/openapi.json", *re.findall(r'(?:src|href)="([^"]+)"', page)):
        assert api.get(closed.url + path, auth=password).status_code == 200
    problem(api.get(f"{closed.url}/docs", auth=("anyone", "wrong")), 401)
    problem(api.get("/models", auth=password), 401)


def test_callers_do_not_share_idempotency_keys(closed):
    replies = [
        closed.api.post(
            "/datasets", content="x,y\n1,2\n", headers=closed.as_[scope] | {"Idempotency-Key": "1"}
        )
        for scope in ("train", "admin")
    ]
    assert len({ok(reply, 201)["id"] for reply in replies}) == 2


def test_beyond_loopback_a_key_is_made_and_kept_private(tmp_path):
    with Server(tmp_path, "--host", "0.0.0.0", "--no-worker", api_key="") as server:
        path = server.data_dir / "api-key"
        key = path.read_text().strip()
        problem(server.api.get("/models"), 401)
        ok(server.api.get("/keys", headers=bearer(key)))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert str(path) in server.log.read_text()
    assert key not in server.log.read_text()
    assert stored_key(server.data_dir) == key
