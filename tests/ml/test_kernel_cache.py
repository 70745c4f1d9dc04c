import ast
import os
import stat
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from woodlot.compute import cache
from woodlot.compute.cache import BUILD, compiling, is_cached, kernel_sources
from woodlot.compute.jit import kernel

DECORATORS = {"kernel", "inner", "inline", "view", "instruction"}


def modules_compiled_in(path):
    """The files from which this one's kernels take functions or constants."""
    tree = ast.parse(path.read_text())
    kernels = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and DECORATORS & set(map(ast.unparse, node.decorator_list))
    ]
    statements = [statement for function in kernels for statement in function.body]
    used = {node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("woodlot."):
            for name in used & {alias.asname or alias.name for alias in node.names}:
                is_package = find_spec(node.module).submodule_search_locations
                yield Path(find_spec(f"{node.module}.{name}" if is_package else node.module).origin)


def test_an_edit_to_anything_that_a_kernel_uses_renews_the_cache():
    sources = kernel_sources()
    compiled_in = {module for path in sources for module in modules_compiled_in(path)}
    assert len(compiled_in) > 20
    assert compiled_in <= set(sources)


def double(number):
    return 2 * number


def compiles(number=21):
    """Whether a new process would compile the kernel, rather than load it."""
    cache._writable_folder.cache_clear()
    fresh = kernel(double)
    assert fresh(number) == 2 * number
    return not fresh.stats.cache_hits


@pytest.fixture
def usual(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "home" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache._writable_folder.cache_clear()
    yield tmp_path / "home" / "cache"
    cache._writable_folder.cache_clear()


@pytest.fixture
def private(tmp_path):
    return tmp_path / f"woodlot-kernels-{os.getuid()}"


def test_each_signature_is_compiled_once(usual, private):
    assert [compiles(21), compiles(0.25), compiles(21), compiles(0.25)] == [True, True, False, False]
    assert not private.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[::-1],
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
    ],
    ids=["empty", "truncated", "garbage", "one bit"],
)
def test_a_damaged_file_is_compiled_and_written_again(usual, damage):
    compiles()
    (file,) = (usual / BUILD).iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_home_that_cannot_be_written_gives_way_to_a_private_folder(usual, private):
    usual.parent.touch()  # Unlike a mode, a file in the way stops root too.
    with compiling("predict"):
        assert [compiles(), compiles()] == [True, False]
    assert is_cached("predict")
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


def test_a_read_only_folder_is_still_read(usual, private, monkeypatch):
    compiles(21)
    create = tempfile.NamedTemporaryFile

    def create_elsewhere(dir):
        if dir.is_relative_to(usual):
            raise PermissionError
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "NamedTemporaryFile", create_elsewhere)
    assert [compiles(21), compiles(0.25), compiles(0.25)] == [False, True, False]
    assert len(list(private.rglob("*.nbc"))) == 1


def test_a_folder_that_others_may_write_is_neither_read_nor_written(usual, private):
    usual.parent.touch()
    compiles(21)
    private.chmod(0o777)
    assert [compiles(21), compiles(0.25)] == [True, True]
    assert len(list(private.rglob("*.nbc"))) == 1


def test_only_kernels_that_went_unused_for_thirty_days_are_deleted(usual):
    files = {"a" * 16: "k.nbc", "b" * 16: "k.nbc", "c" * 16: "notes.txt", "other": "k.nbc", BUILD: "k.nbc"}
    for name, file in files.items():
        (usual / name).mkdir(parents=True)
        (usual / name / file).touch()
        used = time.time() - (29 if name == "b" * 16 else 31) * 24 * 3600
        os.utime(usual / name, (used, used))
    compiles()
    assert {folder.name for folder in usual.iterdir()} == set(files) - {"a" * 16}
