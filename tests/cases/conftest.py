import pytest

from tests.api.server import Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With the default limits, and apart from the other tests' server, whose data fuzzing would delete."""
    with Server(tmp_path_factory.mktemp("cases")) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="package")
def api(server):
    return server.api
