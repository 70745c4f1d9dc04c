import json
import os
import re
import shutil
import subprocess

import pytest


def split_replies(output):
    while output:
        reply, end = json.JSONDecoder().raw_decode(output)
        yield reply
        output = output[end:].lstrip()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_requests_give_what_the_page_says(server, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = script.replace("localhost:8000", f"localhost:{server.port}")
    output = subprocess.check_output(["sh", "-ec", script], env=os.environ | {"no_proxy": "*"}, text=True)
    replies = list(split_replies(output))
    assert [reply["status"] for reply in replies if "status" in reply] == ["succeeded"] * 5
    full, pruned, path, tree, bagged, forest, tuning, boosted, report, answer = (
        reply for reply in replies if "status" not in reply
    )

    errors = [model["metrics"]["rmse"] for model in (full, pruned, bagged, forest, boosted)]
    found = [errors[0], full["metrics"]["baseline"]["rmse"], *errors[1:], *answer["predictions"]]
    stated = [int(grams.replace(",", "")) for grams in re.findall(r"about ([\d,]+) g", page)]
    assert found == pytest.approx(stated, rel=0.03)
    assert "Left out 2 " in full["warnings"][0]["message"]
    assert min(path["steps"], key=lambda step: step["cv_error"])["n_leaves"] == 4
    assert {node["feature"] for node in (tree, tree["left"], tree["right"])} == {"species", "sex"}
    assert tuning["trials"][tuning["best"]]["params"]["max_features"] < len(forest["features"]) == 7
    assert abs(errors[-1] - errors[-2]) < boosted["metrics"]["spread"]["rmse"]
    assert report["loss_curve"]["n_estimators"][-1] == 200
