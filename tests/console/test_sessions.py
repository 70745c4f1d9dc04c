import pytest
from playwright.sync_api import expect

from harness.server import bearer, ok, problem
from tests.console.conftest import KEY

pytestmark = pytest.mark.slow


def make_key(api, scope):
    return ok(api.post("/keys", json={"name": scope, "scope": scope}), 201)


@pytest.fixture
def stranger(server):
    with server.client() as client:
        yield client


def test_a_call_needs_both_the_cookie_and_its_own_token(server, stranger):
    def sign_in():
        reply = stranger.post(f"{server.url}/session", headers=bearer(KEY))
        assert KEY not in str(reply.headers) + reply.text
        return {"X-CSRF-Token": ok(reply)["csrf_token"]}

    old_token, token = sign_in(), sign_in()
    ok(stranger.get("/models", headers=token))
    # The cookie alone is what a form on another site could make a browser send.
    for wrong in ({}, old_token, {"X-CSRF-Token": "00"}, {b"X-CSRF-Token": b"\xff"}):
        problem(stranger.post("/datasets", content="x\n1\n", headers=wrong), 401)
        problem(stranger.get("/models", headers=wrong), 401)
    problem(stranger.post(f"{server.url}/session", headers=token), 422, "key_needed")
    ok(stranger.delete(f"{server.url}/session", headers=token), 204)
    problem(stranger.get("/models", headers=token), 401)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_http(server, stranger, scheme):
    reply = stranger.post(
        f"{server.url}/session", headers=bearer(KEY) | {"Origin": f"{scheme}://woodlot.example"}
    )
    flags = set(reply.headers["set-cookie"].split("; "))
    assert {"HttpOnly", "SameSite=strict"} <= flags
    assert ("Secure" in flags) == (scheme == "https")


def test_only_the_consoles_own_files_are_open_and_under_a_strict_policy(server, stranger):
    policy = stranger.get(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert stranger.get(f"{server.url}/console/lib/api.js").headers["content-security-policy"] == policy
    for path in ("%2e%2e/routes.py", "%00", "lib"):
        problem(stranger.get(f"{server.url}/console/{path}"), 404)


def test_signing_in_and_out_by_keyboard(open_tab, server, api):
    tab = open_tab(server.url)

    def enter(key):
        tab.page.keyboard.press("ControlOrMeta+a")
        tab.page.keyboard.insert_text(key)
        tab.page.keyboard.press("Enter")
        tab.settle()

    tab.open("jobs")
    enter("wrong ключ")
    assert "does not know that key" in tab.refusal(401)
    enter(make_key(api, "predict")["key"])
    assert "may only predict" in tab.refusal(403)
    enter(KEY)
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Jobs")
    assert tab.page.evaluate("document.cookie") == ""
    assert KEY not in str(tab.page.context.storage_state())
    tab.page.get_by_text("Sign out").press("Enter")
    expect(tab.field("API key")).to_be_focused()
    assert tab.page.context.cookies() == []


def test_a_session_has_its_keys_scope_and_ends_with_it(open_tab, server, api):
    key, model = make_key(api, "train"), api.fit("x,y\n1,1\n2,2\n3,3\n")
    tab = open_tab(server.url)
    tab.sign_in(key["key"])
    tab.open(f"models/{model.partition('@')[0]}")
    assert tab.card("Versions").get_by_role("button").all_inner_texts() == ["Export", "ONNX"]
    ok(api.delete(f"/keys/{key['id']}"), 204)
    tab.click("Jobs")
    expect(tab.field("API key")).to_be_visible()


def test_the_api_page_asks_a_stranger_for_a_key(browser, server):
    with browser.new_page(http_credentials={"username": "anyone", "password": KEY}) as page:
        page.goto(f"{server.url}/docs")
        expect(page.get_by_text("/api/v1/datasets", exact=True).first).to_be_visible()


def test_the_api_page_opens_for_a_signed_in_user(open_tab, server):
    tab = open_tab(server.url)
    tab.sign_in(KEY)
    tab.page.get_by_role("link", name="API", exact=True).click()
    expect(tab.page.get_by_text("/api/v1/datasets", exact=True).first).to_be_visible()


def test_the_api_page_closes_with_the_key_of_the_session(server, api, stranger):
    key = make_key(api, "train")
    ok(stranger.post(f"{server.url}/session", headers=bearer(key["key"])))
    assert stranger.get(f"{server.url}/docs").status_code == 200
    ok(api.delete(f"/keys/{key['id']}"), 204)
    problem(stranger.get(f"{server.url}/docs"), 401)
