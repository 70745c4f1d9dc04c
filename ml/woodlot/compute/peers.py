"""The machines that run one job together. Each runs the same code, and all reach the same result.

All of them must call the methods below in the same order, and from one thread at a time. `ALONE` is the
case of one machine; `woodlot.distributed.mesh` has the other.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from llvmlite import ir
from numba import types

from woodlot.compute.jit import Array, inline
from woodlot.compute.machine import INT64, instruction
from woodlot.compute.threads import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

ADD, MAXIMUM = range(2)


class Peers:
    rank = 0
    size = 1
    hook = 0  # the address of a C function that does the work of `reduce`; 0 when alone

    def share(self, n_items: int) -> slice:
        """This machine's contiguous share of the rows, or of any other items."""
        return slice(n_items * self.rank // self.size, n_items * (self.rank + 1) // self.size)

    def gather(self, own: Result) -> list[Result]:
        """What each machine gave, by rank."""
        return [own]

    def once(self, work: Callable[[], Result]) -> Result:
        """Run `work` on the first machine and give all its result, so that no CPU rounds its own way."""
        results: list[Any] = self.gather(None if self.rank else work())
        first: Result = results[0]
        return first

    def now(self) -> float:
        """A monotonic clock that they all read alike."""
        return self.once(time.monotonic)

    def divide(
        self, work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]
    ) -> list[Result]:
        """Each machine works on its share of the items, and all get the results in order."""
        own = items[self.share(len(items))]
        return [result for results in self.gather(list(work(own)) if own else []) for result in results]

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> Iterator[Result]:
        """Divide the items, and give every machine all the results. `work` must not involve the peers."""
        return in_order(work, items, n_threads)


ALONE = Peers()


@inline
def reduce(hook: int, words: Array, operation: int) -> None:
    """All-reduce: replace these contiguous int64 words by their sum, or maximum, over all machines."""
    if hook and _call(hook, words.ctypes.data, words.size, operation):
        raise ConnectionError("The exchange with the other machines failed.")


@instruction
def _call(_: Any, hook: Any, words: Any, n_words: Any, operation: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], ir.FunctionType(INT64, [INT64] * 3).as_pointer())
        return builder.call(function, args[1:])

    return types.int64(types.int64, types.uintp, types.int64, types.int64), emit
