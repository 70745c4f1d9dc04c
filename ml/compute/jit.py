"""The decorators that compile kernels, and the cache that keeps them between runs."""

import hashlib
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from llvmlite import binding
from numpy.typing import NDArray
from platformdirs import user_cache_path

from ml.compute.fragments import FragmentCompiler, with_plain_integers

Array = NDArray[Any]
Record = Any  # one element of a structured array; kernels read and write its fields as attributes
Function = TypeVar("Function", bound=Callable[..., Any])
KernelGroup = Literal["predict", "training"]


def _cache_folder() -> Path:
    """Numba misses an edit to a callee in another file, so the folder is keyed on every kernel source."""
    target = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(f"{numba.__version__} {platform.python_version()} {target}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"from ml.compute.jit" in source or path.parent.name == "compute":
            digest.update(source)
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("woodlot")) / digest.hexdigest()[:16]


CACHE = _cache_folder()

# LLVM would turn choices that wait for memory back into branches, and ours are as good as random.
binding.set_option("", "-x86-cmov-converter=false")

# No fastmath: it would let a model depend on the CPU. No reference counting (`_nrt`): it costs more than a
# small node does, so kernels allocate nothing and are handed their scratch space.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and does not check bounds."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def inner(function: Function, always_inlined: bool = False) -> Function:
    """Compile a function that only kernels may call."""
    options = {"no_cpython_wrapper": True, "forceinline": always_inlined, "pipeline_class": FragmentCompiler}
    return cast(Function, with_plain_integers(numba.njit(**options, **_OPTIONS)(function)))


def inline(function: Function) -> Function:
    """As `inner`, for the body of a hot loop: it is always merged into its caller."""
    return inner(function, always_inlined=True)


def view(function: Function) -> Function:
    """As `inline`, for a function that returns part of an array, which Numba allows only when pasted in."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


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


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two. Untouched pages cost nothing."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    zeros: Array = raw[skip : skip + n_bytes].view(dtype).reshape(shape)
    return zeros
