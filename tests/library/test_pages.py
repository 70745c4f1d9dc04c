import re
import shutil

import pytest


@pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")
def test_the_examples_print_what_the_page_shows(pytestconfig, tmp_path, monkeypatch, capsys):
    shutil.copy(pytestconfig.rootpath / "app/example/penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    page, names = (pytestconfig.rootpath / "docs/reference/library.md").read_text(), {}
    examples = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```python")
    for code, output in examples:
        exec(code, names)
        assert capsys.readouterr().out == output
