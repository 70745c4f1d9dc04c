"""The trials pass on a sound service, so these show that their checks can fail."""

import pytest

from faults.ledger import Ledger
from faults.leftovers import leftovers
from faults.soak import is_flat
from faults.tables import TRAINING, marked_table
from harness.server import PATIENCE_SECONDS, Server, ok
from harness.stores import open_backend, stores
from woodlot_server.core.objects import ObjectRow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("audited")) as server:
        yield server


@pytest.mark.slow
def test_the_audit_finds_what_is_lost_doubled_or_mixed_up(server):
    api, ledger = server.api, Ledger("audited", seed=0)

    def upload(mark):
        table, name = marked_table(mark, 0).write_csv(), ledger.dataset_name(mark)
        return ok(api.post("/datasets", content=table, params={"name": name}), 201)["id"]

    def train(mark):
        return ok(api.submit(ledger.datasets[mark], PATIENCE_SECONDS, name="audited", **TRAINING))["id"]

    ledger.datasets = {mark: upload(mark) for mark in (1, 2, 3)}
    ledger.jobs = {mark: train(mark) for mark in (1, 2, 3)}
    assert ledger.audit(api) == []

    twin = upload(1)
    train(1)
    ok(api.delete(f"/datasets/{ledger.datasets[2]}"), 204)
    ok(api.delete("/models/audited@2"), 204)
    ledger.datasets[5], ledger.jobs[5] = ledger.datasets.pop(3), ledger.jobs.pop(3)
    ok(api.delete(f"/jobs/{ledger.jobs[1]}"), 204)
    assert {fault.partition(":")[0] for fault in ledger.audit(api)} == {
        f"dataset {twin} (audited 1) is doubled",
        f"dataset {ledger.datasets[2]} is lost",
        f"dataset {ledger.datasets[5]} holds other rows than were sent",
        f"job {ledger.jobs[1]} is lost",
        "version 1 is the result of 0 accepted jobs",
        "version 2 is lost",
        f"version 3 has not learnt from the table of job {ledger.jobs[5]}",
        "version 4 is the result of 0 accepted jobs",
    }


@pytest.mark.slow
def test_lost_objects_orphans_and_scratch_files_are_found(server):
    dataset_id = server.api.upload("x,y\n1,2\n")
    with open_backend(**stores(server.folder)) as backend:
        assert leftovers(backend) == []
        backend.storage.delete(f"dataset-{dataset_id}.parquet")
        with backend.storage.create("unlisted") as path:
            path.touch()
        with backend.database.write() as session:
            session.add(ObjectRow(key="unstored"))
        with backend.storage.scratch_file() as scratch:
            assert set(leftovers(backend)) == {
                f"object dataset-{dataset_id}.parquet is lost",
                "object unlisted is an orphan",
                "object unstored is an orphan",
                f"{scratch.parent} was left behind",
            }


def test_a_slow_leak_is_not_flat_but_warming_up_and_spikes_are():
    assert not is_flat([300 + second / 50 for second in range(600)])
    assert is_flat([min(300, 200 + second) + 50 * (second % 7 == 0) for second in range(600)])
