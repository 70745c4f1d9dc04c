import gzip
import io
import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from typer.testing import CliRunner

from harness.server import FULL_TREE, WOODLOT, eventually, new_name
from woodlot_server.cli.main import cli

TREE = ["--algorithm", "tree", "--param", "ccp_alpha=0"]
ENDLESS = ["--param", "n_estimators=10000", "--validation", "folds=100"]


@pytest.fixture
def run(settings, tmp_path, monkeypatch):
    """Gives standard output, or with a failing `code` standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, input=None, **variables):
        ended = CliRunner().invoke(
            cli, list(map(str, arguments)), input, settings | variables, catch_exceptions=False
        )
        assert ended.exit_code == code, ended.output
        return ended.stderr if code and "--json" not in arguments else ended.stdout

    return run


def on_a_terminal(settings, *arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([WOODLOT, *arguments], env=settings, stdout=theirs, stderr=theirs):
        os.close(theirs)
        pieces = []
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            pieces.extend(iter(lambda: terminal.read(4096), b""))
    return b"".join(pieces).decode()


def test_options_reach_the_server(run, penguins, tmp_path):
    (tmp_path / "2024 birds.csv").write_text(penguins.write_csv(null_value="-200"))
    options = ["--read", "missing=-200", "--ignore", "year", "--ignore", "sex", "--validation", "method=cv"]
    model = json.loads(run("train", "2024 birds.csv", "--target", "species", *TREE, *options, "--json"))
    assert (model["name"], model["metrics"]["method"]) == ("model-2024-birds-species", "cv")
    assert (model["params"]["ccp_alpha"], len(model["features"])) == (0, 5)


@pytest.mark.parametrize("form", ["csv", "stdin", "parquet", "xlsx", "gz", "json", "pretty json"])
def test_any_file_that_trains_also_predicts(form, run, client, penguins, species, tmp_path):
    text, path = penguins.write_csv().encode(), tmp_path / "rows"
    write = {
        "parquet": penguins.write_parquet,
        "xlsx": lambda path: penguins.write_excel(path).filename,
        "gz": lambda path: path.write_bytes(gzip.compress(text)),
        "json": penguins.write_ndjson,
        "pretty json": lambda path: path.write_text(json.dumps(penguins.to_dicts(), indent=2)),
    }
    write.get(form, lambda path: path.write_bytes(text))(path := path.with_suffix(".xlsx"))
    printed = run("predict", species.name, "-" if form == "stdin" else path, input=text)
    assert pl.read_csv(io.StringIO(printed)).equals(client.predict(species, penguins).to_polars())


def test_json_is_the_servers(run, server, client, penguins, species, tmp_path):
    penguins.write_csv(tmp_path / "rows.csv")
    expected = server.api.predict("kind", penguins.to_dicts())
    assert json.loads(run("predict", "kind", "rows.csv", "--json")) == expected
    assert json.loads(run("models", "--json")) == server.api.pages("/models")
    assert json.loads(run("models", "kind", "--json")) == server.api.pages("/models/kind/versions")
    assert json.loads(run("jobs", "--limit", 1, "--json")) == server.api.pages("/jobs")[:1]


@pytest.mark.parametrize("way", [[], ["--batch"]])
def test_an_interval_adds_columns(way, run, mass, penguins_file):
    assert run("predict", "weight", penguins_file, "--interval", 0.9, *way).startswith(
        "prediction,lower,upper\n"
    )


def test_a_job_is_left_followed_and_cancelled(run, penguins_file):
    start = ["train", penguins_file, "--target", "species", "--no-wait", "--name", name := new_name()]
    assert f"{name}@1" in run("jobs", run(*start, *TREE).strip(), "--wait")
    job_id = run(*start, *ENDLESS).strip()
    assert "cancelled" in run("jobs", job_id, "--cancel")
    assert "was cancelled" in run("jobs", job_id, "--wait", code=4)


@pytest.mark.slow
def test_ctrl_c_cancels_the_job(settings, client, penguins_file):
    command = [WOODLOT, "train", penguins_file, "--target", "species", "--name", "endless", *ENDLESS]
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as process:
        (job,) = eventually(lambda: [job for job in client.jobs("running") if job.progress > 0])
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, client.job(job).status) == (130, "cancelled")


def test_failures_have_a_sentence_and_an_exit_code(run, penguins_file, species, tmp_path):
    assert "Did you mean 'species'" in run("train", penguins_file, "--target", "specie", code=1)
    assert json.loads(run("models", "absent", "--json", code=1))["error"]["code"] == "model_not_found"
    assert "WOODLOT_API_KEY" in run("models", code=1, WOODLOT_API_KEY="")
    assert "absent/out.csv: No such" in run("predict", "kind", penguins_file, "-o", "absent/out.csv", code=1)
    (tmp_path / "rows.csv").write_text("a\n1\n")
    (tmp_path / "out.csv").write_text("kept")
    assert "island" in run("predict", "kind", "rows.csv", "-o", "out.csv", code=1)
    assert (tmp_path / "out.csv").read_text() == "kept"
    run("predict", "kind", "rows.csv", "-o", "rows.csv", code=2)
    run("train", "absent.csv", "--target", "y", code=2)
    run("train", "rows.csv", "--target", "y", "--param", "deep", code=2)
    run("train", "rows.csv", "--target", "価格", code=2)
    run("jobs", "--cancel", code=2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "`woodlot serve`" in run(
            "models", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}", code=3
        )


def test_users_text_stays_text(run, settings, client, tmp_path):
    labels = ["=1+1", "[red]x[/red]", "\x1b]0;title\x07", "a\nb"]
    frame = pl.DataFrame({"\x1b[2Jx": range(4), "note": ["@SUM(1)"] * 4, "y": labels})
    name = client.train(pl.concat([frame] * 3), "y", name=new_name(), ignore=["note"], **FULL_TREE).reference
    frame.write_parquet(path := tmp_path / "rows.parquet")
    shown = on_a_terminal(settings, "predict", name, path) + run("models", name)
    assert not {"\x1b", "\x07"} & set(shown)
    assert all(text in shown for text in ("[red]x[/red]", r"\x1b]0;title\x07", r"a\nb", r"\x1b[2Jx"))
    run("predict", name, path, "--keep", "note", "-o", "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").row(0)[:2] == ("'@SUM(1)", "'=1+1")
    assert pl.read_csv(io.StringIO(run("predict", name, path)))["prediction"].to_list() == [
        "'=1+1",
        *labels[1:],
    ]


def test_a_command_loads_no_engine(settings, penguins_file, species):
    command = [sys.executable, "-X", "importtime", WOODLOT, "predict", "kind", penguins_file]
    log = subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "woodlot_client" in loaded
    assert not loaded & {"woodlot", "woodlot_server.core", "numpy", "pandas", "polars", "pyarrow"}
