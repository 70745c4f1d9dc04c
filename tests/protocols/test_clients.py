"""The real clients, and the examples in the pages on importing, exporting and protocols."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(command, folder):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_page(page, server, folder, python):
    """Run the blocks in order. A `text` block shows how the output of the block before it starts."""
    text = (ROOT / "docs" / page).read_text().replace("localhost:8000", f"localhost:{server.port}")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    assert "text" in dict(blocks)
    output = ""
    for language, code in blocks:
        if language == "text":
            assert output.startswith(code.strip().removesuffix("…")), output
        else:
            output = run({"sh": ["sh", "-ec"], "python": [python, "-c"]}[language] + [code], folder)


@pytest.mark.parametrize("client", ["triton", "kserve", "mlflow"])
def test_a_real_client(client, clients_python, server, api):
    run([clients_python, Path(__file__).with_name("real_clients.py"), client, server.url], ROOT)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    "page",
    ["how-to/importing.md", "how-to/exporting.md", "how-to/batch-predictions.md", "reference/protocols.md"],
)
def test_the_examples(page, request, server, api, tmp_path):
    python = request.getfixturevalue("clients_python") if page == "reference/protocols.md" else sys.executable
    run_page(page, server, tmp_path, python)
