import pytest

from harness.server import Server

KEY = "a-key-for-the-tests-of-cases"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Apart from the other tests' server, whose data fuzzing would delete.

    It has a key from the start, since the first key that fuzzing made would lock out every later request.
    """
    with Server(tmp_path_factory.mktemp("cases"), api_key=KEY) as server:
        server.api.headers["Authorization"] = f"Bearer {KEY}"
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="session")
def api(server):
    return server.api
