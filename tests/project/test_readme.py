import json
import os
import re
import shutil
import subprocess

import pytest

from harness.server import Server


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.slow
def test_the_three_calls_give_a_prediction(tmp_path, pytestconfig):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    calls = next(block for block in re.findall(r"```sh\n(.*?)```", readme, re.DOTALL) if "curl" in block)
    assert calls.count("curl") == calls.count("localhost:8000") == 3
    with Server(tmp_path) as server:
        # Only the port differs, so that a server the developer has running is left alone.
        script = calls.replace("localhost:8000", f"localhost:{server.port}")
        output = subprocess.check_output(
            ["sh", "-ec", script], cwd=pytestconfig.rootpath, env=os.environ | {"no_proxy": "*"}, text=True
        )
    job, end = json.JSONDecoder().raw_decode(output)
    assert job["status"] == "succeeded"
    assert json.loads(output[end:])["predictions"] == ["Gentoo"]
