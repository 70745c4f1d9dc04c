import numpy as np
import polars as pl
import pytest

from harness.server import Server
from harness.stores import open_backend, stores


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by every test that leaves it running."""
    limits = {"max_upload_bytes": "20MB", "max_prediction_bytes": "5MB", "max_prediction_rows": 20_000}
    with Server(tmp_path_factory.mktemp("server"), log_level="debug", **limits) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def mixed():
    """Numbers, text, booleans and gaps, with a number `y` and a class `label` that depend on them."""
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 2000))
    colour = random.choice(["red", "green", "blue"], 2000)
    y = 3 * a + 2 * (colour == "red") + 0.3 * noise
    columns = {"a": a, "b": np.where(b > 1, np.nan, b), "colour": colour, "flag": b > 0, "y": y}
    label = np.array(["low", "middle", "high"])[np.digitize(y, [-1, 2])]
    return pl.DataFrame(columns | {"label": label}, nan_to_null=True)


@pytest.fixture(scope="session")
def mixed_id(api, mixed):
    return api.upload(mixed.write_csv())


@pytest.fixture(scope="session")
def regressor(api, mixed_id):
    return api.train(mixed_id, ignore=["label"], params={"n_estimators": 50})


@pytest.fixture(scope="session")
def classifier(api, mixed_id):
    return api.train(mixed_id, target="label", ignore=["y"], algorithm="random_forest")


@pytest.fixture
def backend(tmp_path):
    """For tests of the parts, with no server."""
    with open_backend(**stores(tmp_path)) as backend:
        backend.database.migrate()
        yield backend
