import pytest

from harness.server import Server, bearer
from tests.console.browser import CHROMIUM, Tab, open_browser

KEY = "a-key-for-the-tests-of-the-console"


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With a key, so that every page is driven through a session."""
    with Server(tmp_path_factory.mktemp("console"), api_key=KEY) as server:
        server.api.headers.update(bearer(KEY))
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="package")
def api(server):
    return server.api


@pytest.fixture(scope="package")
def browser():
    """Not for the session: while Playwright is open, its event loop keeps other tests from running one."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with open_browser() as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    """Fails the test if any of its tabs logged an error or called another host."""
    tabs = []

    def open_tab(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture(scope="package")
def shared_tab(browser, server):
    tab = Tab(browser, server.url)
    tab.sign_in(KEY)
    return tab


@pytest.fixture
def tab(shared_tab):
    """Signed in. One for all tests, since a new one compiles every script again."""
    yield shared_tab
    faults, shared_tab.faults = shared_tab.faults, []
    assert faults == []
