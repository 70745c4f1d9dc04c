"""The decorators that compile kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from woodlot.compute.cache import KernelCache
from woodlot.compute.fragments import FragmentCompiler, with_plain_integers

Array = NDArray[Any]
Record = Any  # one element of a structured array; kernels read and write its fields as attributes
Function = TypeVar("Function", bound=Callable[..., Any])


# Keep conditional moves. LLVM would turn some into branches, and the CPU cannot predict a tree's.
binding.set_option("", "-x86-cmov-converter=false")

# No fastmath: it would let a model depend on the CPU. No reference counting (`_nrt`): it costs more than a
# small node does, so kernels allocate nothing and are handed their scratch space.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and does not check bounds."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inner(function: Function, always_inlined: bool = False) -> Function:
    """Compile a function that only kernels may call."""
    options = {"no_cpython_wrapper": True, "forceinline": always_inlined, "pipeline_class": FragmentCompiler}
    return cast(Function, with_plain_integers(numba.njit(**options, **_OPTIONS)(function)))


def inline(function: Function) -> Function:
    """As `inner`, for the body of a hot loop: it is always merged into its caller."""
    return inner(function, always_inlined=True)


def view(function: Function) -> Function:
    """As `inline`, for a function that returns part of an array, which Numba must inline itself."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two. Untouched pages cost nothing."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    zeros: Array = raw[skip : skip + n_bytes].view(dtype).reshape(shape)
    return zeros
