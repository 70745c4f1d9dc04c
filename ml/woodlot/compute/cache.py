"""Keep compiled kernels on disk between runs.

Numba's own cache misses an edit to a callee in another file, fails on a damaged file, and cannot load from a
folder that it may not write to. So `KernelCache` takes its place, through internals of the capped version.
"""

import hashlib
import os
import pickle
import platform
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import numba
from filelock import FileLock
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

KernelGroup = Literal["predict", "training", "analysis"]

PACKAGE = Path(__file__).parents[1]
UNUSED_SECONDS = 30 * 24 * 3600  # after which another build's kernels are deleted
_DEFINES_KERNEL = re.compile(rb"^ *@(kernel|inner|inline|view|instruction)\b", re.MULTILINE)
_CHECKSUM_BYTES = 32


def kernel_sources() -> list[Path]:
    """The files that define kernels, the layouts that are compiled into them, or how they are compiled."""
    return [
        path
        for path in sorted(PACKAGE.rglob("*.py"))
        if path.name in ("state.py", "jit.py", "fragments.py") or _DEFINES_KERNEL.search(path.read_bytes())
    ]


def _build_name() -> str:
    """It ignores where the package lies, so all environments with the same sources share one compile."""
    target = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(f"{numba.__version__} {platform.python_version()} {target}".encode())
    for path in kernel_sources():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


BUILD = _build_name()


def _usual_root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("woodlot"))


def _private_root() -> Path:
    """Kernels are code, so nobody else may be able to put one there."""
    root = Path(tempfile.gettempdir(), f"woodlot-kernels-{os.getuid()}")
    root.mkdir(0o700, exist_ok=True)
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{root} is not private")
    return root


@cache
def _writable_folder() -> Path | None:
    """None if there is none. Each process then compiles for itself."""
    for root in (_usual_root, _private_root):
        with suppress(OSError, RuntimeError):  # The latter means a user with no home.
            folder = root() / BUILD
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder):  # This also dates the folder's last use.
                pass
            _delete_unused(folder.parent)
            return folder
    return None


def _delete_unused(root: Path) -> None:
    for folder in root.glob("[0-9a-f]" * len(BUILD)):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > UNUSED_SECONDS and any(folder.rglob("*.nbc")):
                shutil.rmtree(folder)


def _copies_of(name: str) -> Iterator[bytes]:
    """The usual folder may be read-only and still hold kernels, as it does in a container's image."""
    if folder := _writable_folder():
        with suppress(OSError):
            yield (folder / name).read_bytes()
    with suppress(OSError, RuntimeError):
        yield (_usual_root() / BUILD / name).read_bytes()


class KernelCache(NullCache):  # type: ignore[misc]
    """A file for each signature of one kernel. One that fails its checksum is compiled and written anew."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for content in _copies_of(self._file_name(signature, context.codegen())):
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds an address of this process"
        if folder := _writable_folder():
            payload, partial = dumps(compiled._reduce()), folder / f"{uuid4().hex}.tmp"
            with suppress(OSError):  # A full disk costs the next process a compile, and this one nothing.
                try:
                    partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                    partial.replace(folder / self._file_name(signature, compiled.codegen))
                finally:
                    partial.unlink(missing_ok=True)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        variant = f"{list(map(str, signature))} {codegen.magic_tuple()}"
        return f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"


def is_cached(group: KernelGroup) -> bool:
    """Whether these kernels are expected to load from disk rather than compile."""
    return next(_copies_of(f"{group}.ready"), None) is not None


@contextmanager
def compiling(group: KernelGroup) -> Iterator[None]:
    """Let one process compile a group of kernels while the others wait to load them."""
    if is_cached(group) or not (folder := _writable_folder()):
        yield
        return
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(FileLock(folder / f"{group}.lock"))
        yield
        with suppress(OSError):
            (folder / f"{group}.ready").touch()
