"""The examples in the pages on the client, the command line and TypeScript."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from harness.server import WOODLOT, ok

NODE = Path(__file__).with_name("typescript")


@pytest.fixture
def run_page(settings, penguins_file, tmp_path, pytestconfig):
    """Runs the blocks in order. A `text` block is the output of the one before it."""
    shutil.copy(penguins_file, tmp_path)
    environment = settings | {"PATH": f"{WOODLOT.parent}{os.pathsep}{settings['PATH']}"}

    def run(page):
        blocks = re.findall(
            r"```(\w+)\n(.*?)```", (pytestconfig.rootpath / "docs" / page).read_text(), re.DOTALL
        )
        assert "text" in dict(blocks)
        output = None
        for language, code in blocks:
            if language == "text":
                assert output == code
            elif language == "ts":
                (tmp_path / "main.ts").write_text(code)
            else:
                command = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
                done = subprocess.run(
                    [*command, code], cwd=tmp_path, env=environment, capture_output=True, text=True
                )
                assert done.returncode == 0, done.stdout + done.stderr
                output = done.stdout

    return run


@pytest.mark.parametrize(
    "page", ["reference/client.md", "reference/cli.md", "how-to/promoting.md", "how-to/tuning.md"]
)
@pytest.mark.slow
def test_the_examples(page, run_page):
    run_page(page)


@pytest.mark.skipif(
    not (shutil.which("node") and shutil.which("curl") and (NODE / "node_modules").exists()),
    reason="needs curl, Node, and `npm ci --prefix tests/client/typescript`",
)
def test_a_generated_typescript_client(run_page, tmp_path):
    for name in ("node_modules", "package.json"):
        (tmp_path / name).symlink_to(NODE / name)
    run_page("how-to/typescript.md")


def test_the_lock_file_names_no_registry():
    packages = json.loads((NODE / "package-lock.json").read_text())["packages"]
    assert all(
        "integrity" in package and "resolved" not in package for name, package in packages.items() if name
    )


def test_every_jobs_result_has_a_schema(server, client, species, penguins):
    client.evaluate(species, penguins)
    client.wait(
        client.request("POST", "models/kind/batch-predictions", {"dataset_id": species.dataset_id})["id"]
    )
    components = ok(server.api.get(f"{server.url}/openapi.json"))["components"]
    schema = components["schemas"]["Job"]["properties"]["result"] | {"components": components}
    results = {job.kind: job.result for job in client.jobs("succeeded")}
    assert len(results) == 3
    for result in results.values():
        jsonschema.validate(result, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"model": "kind"}, schema)


def test_no_operation_id_changes_or_repeats(server):
    """Generated clients name their functions after these. Add new ones freely."""
    paths = ok(server.api.get(f"{server.url}/openapi.json"))["paths"]
    lines = [
        f"{each['operationId']} {method} {path}" for path in paths for method, each in paths[path].items()
    ]
    assert set(Path(__file__).with_name("operations.txt").read_text().splitlines()) <= set(lines)
    assert len({line.split()[0] for line in lines}) == len(lines)
