"""Files as people save them, from the upload to the profile."""

import json

import pytest

from harness.server import ok, problem
from tests.table.files import workbook


@pytest.mark.slow
def test_the_published_files(api, real_tables):
    entries = json.loads((real_tables / "manifest.json").read_text())
    messy = [entry for entry in entries if entry["file"].startswith("messy/")]
    assert len(messy) == 10
    for entry in messy:
        content = (real_tables / entry["file"]).read_bytes()
        if "Algerian" in entry["file"]:
            assert "Line 171 has 13 cells" in problem(api.post("/datasets", content=content), 422)
            content = content.replace(b"14.6 9", b"14.6,9")
        dataset = ok(api.post("/datasets", content=content), 201)
        assert (dataset["n_rows"], len(dataset["columns"])) == (entry["rows"], entry["columns"]), entry
        columns = {column["name"]: column for column in profile_of(api, dataset["id"])}
        for column in columns.values():
            if column["histogram"]:
                assert sum(column["histogram"]["counts"]) + column["n_missing"] == entry["rows"]
        is_class = entry["target"] in ("Classes", "Churn", "AHD")
        assert columns[entry["target"]]["type"] == ("categorical" if is_class else "numeric")


def profile_of(api, dataset_id, **params):
    return ok(api.get(f"/datasets/{dataset_id}/profile", params=params))["columns"]


def test_a_profile_describes_every_column_or_those_asked_for(api):
    dataset_id = api.upload("size,colour,day\n1,red,0001-01-01\n3,,9999-12-31\nNA,red,\n3,blue,\n")
    size, colour, day = profile_of(api, dataset_id)
    assert [size[key] for key in ("type", "n_missing", "n_distinct", "min", "max")] == ["numeric", 1, 2, 1, 3]
    assert size["histogram"] == {"edges": [1, 2, 3], "counts": [1, 2]}
    assert colour["top_levels"] == [{"value": "red", "count": 2}, {"value": "blue", "count": 1}]
    assert (colour["n_missing"], colour["n_distinct"]) == (1, 2)
    assert (day["min"], day["max"], day["histogram"]["counts"]) == ("0001-01-01", "9999-12-31", [1, 1])
    assert profile_of(api, dataset_id, column=["day", "size"]) == [day, size]
    assert "'size'" in problem(api.get(f"/datasets/{dataset_id}/profile?column=Size"), 422, "unknown_column")


SHEETS = workbook(first=[["a", "b"], [1, 2]], second=[["a", "b"], [3, 4]])


@pytest.mark.parametrize(
    ("content", "option", "guess", "given", "row"),
    [
        ("a;b,c\n1;2,3\n", "separator", ";", ",", {"a;b": "1;2", "c": 3}),
        ("a,b\n1.234,2\n", "decimal", ".", ",", {"a": 1234, "b": 2}),
        ("a,b\nł,2\n".encode("cp1250"), "encoding", "cp1252", "cp1250", {"a": "ł", "b": 2}),
        ("a,b\nc,d\ne,f\n", "header_row", 1, 2, {"c": "e", "d": "f"}),
        (SHEETS, "sheet", "first", "second", {"a": 3, "b": 4}),
    ],
    ids=["separator", "decimal", "encoding", "header_row", "sheet"],
)
def test_each_guess_is_shown_and_can_be_overridden(api, content, option, guess, given, row):
    assert ok(api.post("/datasets", content=content), 201)["read_as"][option] == guess
    dataset = ok(api.post("/datasets", params={option: given}, content=content), 201)
    assert dataset["read_as"][option] == given
    assert ok(api.get(f"/datasets/{dataset['id']}/rows"))["rows"] == [row]


def test_the_markers_that_were_read_as_missing_are_shown(api):
    content = "a,b,c\n1.5,NA,1\n?,US,2\nn/a,-9,-9\n"
    dataset = ok(api.post("/datasets?missing=-9", content=content), 201)
    assert dataset["read_as"]["missing"] == ["-9", "?", "n/a"]
    assert [column["n_missing"] for column in dataset["columns"]] == [2, 1, 1]


def test_a_files_name_and_cells_reach_no_header_path_or_log(api, server):
    text = "<script>=1+1 forged"
    reply = api.post("/datasets", files={"file": (f"../../{text}", f'x,y\n"\r\n{text}",1\nb,2\n')})
    assert ok(reply, 201)["name"].endswith(text)
    api.train(reply.json()["id"], algorithm="tree")
    assert (
        "forged" not in f"{reply.headers} {list(server.data_dir.parent.rglob('*'))} {server.log.read_text()}"
    )


@pytest.mark.parametrize(
    "content", ["a,b\n,$\nx,1.5\ny,2\nz,-3\n", "a,b\nx,\uff11\uff0e\uff15\ny,\uff12\nz,\uff0d\uff13\n"]
)
def test_a_lone_unit_or_full_width_digits_do_not_turn_numbers_to_text(api, content):
    assert [row["b"] for row in ok(api.get(f"/datasets/{api.upload(content)}/rows"))["rows"]] == [1.5, 2, -3]
