import subprocess
import sys
import tomllib
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

# The wheel's own copy is used, and whatever it does not depend on cannot be imported.
ALONE = """
import sys
sys.path.insert(0, sys.argv[1])
ABSENT = "woodlot woodlot_server numpy pandas polars pyarrow pydantic rich typer"
sys.modules.update(dict.fromkeys(ABSENT.split()))
import woodlot_client
assert woodlot_client.__file__.startswith(sys.argv[1])
with woodlot_client.Client(progress=True) as client:
    print(client.predict("kind", sys.argv[2]).predictions[0])
"""


def build(project, folder):
    (path,) = WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"])
    with ZipFile(path) as wheel:
        return path, {name for name in wheel.namelist() if ".dist-info/" not in name}


def test_the_client_works_alone_and_is_inside_the_servers_wheel(
    pytestconfig, settings, species, penguins_file, tmp_path
):
    root = pytestconfig.rootpath
    wheel, files = build(root / "client", tmp_path)
    assert "woodlot_client/py.typed" in files
    assert files < build(root, tmp_path)[1]
    assert (
        subprocess.check_output([sys.executable, "-c", ALONE, wheel, penguins_file], env=settings)
        == b"Adelie\n"
    )

    server, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (root, root / "client")
    )
    assert set(client["dependencies"]) <= set(server["dependencies"])
    assert client["version"] == server["version"]
    assert not any("woodlot" in line for line in server["dependencies"])
