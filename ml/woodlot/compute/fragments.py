"""Make Numba compile a deep tree of calls quickly. This reaches into its internals, so its version is capped.

Left alone, Numba optimises every function together with all that it calls, so the innermost loops are
unrolled again in each caller: the grower then takes over ten minutes. It also compiles a function anew for
each constant or integer width passed to it. A fragment is compiled once, and optimised only in its kernel.
"""

from typing import Any

from llvmlite.binding import parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # No machine code is made. Numba still stores each function's environment in a global: define those.
        names = [each.name for each in self._final_module.global_variables if "NumbaEnv" in each.name]
        self._codegen._add_module(
            parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in names))
        )
        self._finalize_specific()
        self._finalized = True


class FragmentCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = Unoptimised(self.state.targetctx.codegen(), "fragment")


def with_plain_integers(dispatcher: Any) -> Any:
    """Have the function take every integer as an int64, as its annotations say."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: resolve(tuple(map(_widen, args)), keywords)
    return dispatcher


def _widen(kind: Any) -> Any:
    if isinstance(kind, types.Tuple | types.UniTuple):
        return types.Tuple([_widen(item) for item in kind])
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
