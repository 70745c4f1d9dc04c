"""While predictions arrive, other requests take turns, so that a crowd of them holds up none for long."""

import asyncio
from collections import deque
from collections.abc import Callable

# To begin or end a request takes the event loop and a thread about a quarter of this.
TURN_SECONDS = 0.004
# How long after a prediction another is expected.
EXPECTING_SECONDS = 1

# Gives False if there was nothing left to do, so that the next may have its turn.
Step = Callable[[], bool]


class Pacer:
    """Used only from the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Step] = deque()
        self._predicted_at = self._next_turn = -float("inf")

    def note_prediction(self) -> None:
        self._predicted_at = self._loop.time()

    def in_turn(self, step: Step) -> None:
        self._waiting.append(step)
        if len(self._waiting) == 1:
            self._go_on()

    def _go_on(self) -> None:
        now = self._loop.time()
        if now < self._next_turn:
            self._loop.call_at(self._next_turn, self._take_turn)
        else:
            self._take_turn()

    def _take_turn(self) -> None:
        now = self._loop.time()
        try:
            if self._waiting.popleft()() and now < self._predicted_at + EXPECTING_SECONDS:
                self._next_turn = now + TURN_SECONDS
        finally:
            if self._waiting:
                self._loop.call_at(self._next_turn, self._take_turn)
