import os
from pathlib import Path

import pytest

from harness.server import Server, ok


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    limits = {"max_prediction_bytes": "1MB", "max_prediction_rows": 1000}
    with Server(tmp_path_factory.mktemp("protocols"), **limits) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="session")
def api(server, pytestconfig):
    """With the README's `penguins`, and `mass`, a regressor on three numbers that has the alias `stable`."""
    dataset_id = server.api.upload((pytestconfig.rootpath / "app/example/penguins.csv").read_bytes())
    quick = {"params": {"n_estimators": 30}, "validation": {"method": "none"}}
    server.api.train(dataset_id, name="penguins", target="species", **quick)
    features = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
    server.api.train(dataset_id, name="mass", target="body_mass_g", features=features, **quick)
    ok(server.api.put("/models/mass/aliases/stable", json={"version": 1}))
    return server.api


@pytest.fixture(scope="session")
def clients_python(pytestconfig):
    """The Python that has clients.txt installed. Where WOODLOT_TEST_CLIENTS names it, nothing is skipped."""
    named = os.environ.get("WOODLOT_TEST_CLIENTS")
    folder = Path(named or pytestconfig.rootpath / ".venv-clients").absolute()
    if not (named or folder.exists()):
        pytest.skip("no environment with the real clients; run `make clients`")
    return folder / "bin" / "python"
