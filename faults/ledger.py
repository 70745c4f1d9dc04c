"""What the service has acknowledged, and the audit that it holds exactly that."""

from collections import Counter
from collections.abc import Iterator

from faults.tables import N_ROWS, ROW, marked_table
from harness.server import Api


class Ledger:
    def __init__(self, model: str, seed: int) -> None:
        self.model = model
        self.seed = seed
        # Both are ids, by the mark of their table.
        self.datasets: dict[int, str] = {}
        self.jobs: dict[int, str] = {}

    def dataset_name(self, mark: int) -> str:
        return f"{self.model} {mark}"

    def audit(self, api: Api) -> list[str]:
        """Call it once every job has ended."""
        return [*self._audit_datasets(api), *self._audit_versions(api)]

    def _audit_datasets(self, api: Api) -> Iterator[str]:
        listed = {each["id"]: each["name"] for each in api.pages("/datasets")}
        for extra in listed.keys() - self.datasets.values():
            if listed[extra].startswith(f"{self.model} "):
                yield f"dataset {extra} ({listed[extra]}) is doubled"
        for mark, dataset_id in self.datasets.items():
            reply = api.get(f"/datasets/{dataset_id}/rows", params={"limit": N_ROWS + 1})
            if dataset_id not in listed or reply.status_code != 200:
                yield f"dataset {dataset_id} is lost"
            elif reply.json()["rows"] != marked_table(mark, self.seed).to_dicts():
                yield f"dataset {dataset_id} holds other rows than were sent"

    def _audit_versions(self, api: Api) -> Iterator[str]:
        promised: Counter[int] = Counter()
        for mark, job_id in self.jobs.items():
            job = api.get(f"/jobs/{job_id}").json()
            if job["status"] != "succeeded":
                yield f"job {job_id} is lost: {job}"
                continue
            version = job["result"]["version"]
            promised[version] += 1
            reply = api.post(f"/models/{self.model}@{version}/predict", json={"rows": [ROW]})
            if reply.status_code != 200:
                yield f"version {version} is lost: {reply.text}"
            elif round(reply.json()["predictions"][0]) != mark:
                yield f"version {version} has not learnt from the table of job {job_id}"
        listed = api.pages(f"/models/{self.model}/versions") if promised else []
        for version in (each["version"] for each in listed):
            if promised[version] != 1:
                yield f"version {version} is the result of {promised[version]} accepted jobs"
