"""The folder that keeps compiled kernels between runs."""

import hashlib
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numba
from filelock import FileLock
from llvmlite import binding
from numba.core.caching import UserProvidedCacheLocator
from platformdirs import user_cache_path

KernelGroup = Literal["predict", "training"]

PACKAGE = Path(__file__).parents[1]
_DEFINES_KERNEL = re.compile(rb"^@(kernel|inner|inline|view|instruction)\b", re.MULTILINE)


def kernel_sources() -> list[Path]:
    """The files that define kernels, or the constants and layouts that are compiled into them."""
    return [
        path
        for path in sorted(PACKAGE.rglob("*.py"))
        if path.parent.name == "compute"
        or path.name == "state.py"
        or _DEFINES_KERNEL.search(path.read_bytes())
    ]


def _cache_folder() -> Path:
    """Numba misses an edit to a callee in another file, so the folder is keyed on every kernel source."""
    target = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(f"{numba.__version__} {platform.python_version()} {target}".encode())
    for path in kernel_sources():
        digest.update(path.read_bytes())
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("woodlot")) / digest.hexdigest()[:16]


CACHE = _cache_folder()


class Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Unlike Numba's own it ignores where the package lies, so all environments share one compile."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._folder = CACHE / Path(source).parent.name

    def get_cache_path(self) -> str:
        return str(self._folder)


@contextmanager
def in_our_cache() -> Iterator[None]:
    """Functions that are decorated in this block are cached in `CACHE`. Other users of Numba are not."""
    config = numba.config
    theirs = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(CACHE), f"{__name__}.{Locator.__name__}"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = theirs


def is_cached(group: KernelGroup) -> bool:
    """Whether these kernels will load from disk rather than compile."""
    return (CACHE / f"{group}.ready").exists()


@contextmanager
def compiling(group: KernelGroup) -> Iterator[None]:
    """Let one process compile a group of kernels while the others wait to load them."""
    if is_cached(group):
        yield
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{group}.lock"):
        yield
        (CACHE / f"{group}.ready").touch()
