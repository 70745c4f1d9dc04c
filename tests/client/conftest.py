import os

import polars as pl
import pytest

from harness.server import Server
from woodlot_client import Client

KEY = "a-key-for-the-tests-of-clients"
QUICK = {"params": {"n_estimators": 20}, "validation": {"method": "holdout"}}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Its own, because it has a key and the pages' examples count on their version numbers."""
    with Server(tmp_path_factory.mktemp("client"), api_key=KEY) as server:
        server.api.headers["Authorization"] = f"Bearer {KEY}"
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="session")
def settings(server):
    """The environment of a user of this server."""
    return os.environ | {"WOODLOT_URL": server.url, "WOODLOT_API_KEY": KEY, "no_proxy": "*"}


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url, KEY, on_warning=lambda warning: None) as client:
        yield client


@pytest.fixture(scope="session")
def penguins_file(pytestconfig):
    return pytestconfig.rootpath / "app/example/penguins.csv"


@pytest.fixture(scope="session")
def penguins(penguins_file):
    return pl.read_csv(penguins_file, null_values="NA")


@pytest.fixture(scope="session")
def species(client, penguins):
    return client.train(penguins, "species", name="kind", **QUICK)


@pytest.fixture(scope="session")
def mass(client, penguins):
    return client.train(penguins, "body_mass_g", name="weight", **QUICK)
