"""What can be checked of the image and the Compose file without a container engine."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from sqlalchemy import make_url

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compose():
    """As Compose resolves them with no variable set."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    command = ["docker-compose", "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}))


@pytest.fixture
def services(compose):
    return compose["services"]


@pytest.mark.skipif(not shutil.which("hadolint"), reason="needs hadolint")
def test_the_dockerfile_passes_hadolint():
    subprocess.run(["hadolint", ROOT / "Dockerfile"], check=True)


def test_the_build_context_holds_every_package_of_the_wheel():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {f"!{Path(package).parts[0]}" for package in wheel["only-include"]}
    assert needed <= set((ROOT / ".dockerignore").read_text().split())


def test_only_the_api_is_published_and_only_on_loopback(services):
    ports = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert ports == [("api", "127.0.0.1")]


def test_the_cluster_is_optional_private_and_reads_only_the_objects(compose, services):
    assert compose["networks"]["cluster"]["internal"]
    assert [name for name, each in sorted(services.items()) if "cluster" in each.get("networks", ())] == [
        "dask-scheduler",
        "dask-worker",
        "worker",
    ]
    for each in (services["dask-scheduler"], services["dask-worker"]):
        assert (each["profiles"], list(each["networks"])) == (["cluster"], ["cluster"])
        assert "environment" not in each
    (mount,) = services["dask-worker"]["volumes"]
    assert (mount["volume"]["subpath"], mount["read_only"]) == ("objects", True)


def test_no_secret_is_committed_and_the_database_needs_none(services):
    assert services["postgres"]["network_mode"] == "none"
    assert "POSTGRES_PASSWORD" not in services["postgres"]["environment"]
    for name in ("api", "worker"):
        settings = services[name]["environment"]
        assert settings["WOODLOT_API_KEY"] == ""
        assert make_url(settings["WOODLOT_DATABASE_URL"]).password is None


def test_api_and_worker_share_the_objects_and_the_database_socket(services):
    mounts = {
        name: {v["target"]: v["source"] for v in each.get("volumes", ())} for name, each in services.items()
    }
    socket = make_url(services["api"]["environment"]["WOODLOT_DATABASE_URL"]).query["host"]
    assert mounts["api"] == mounts["worker"] == {"/data": "data", socket: mounts["postgres"][socket]}
