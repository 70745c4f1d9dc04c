"""How a task tells of its progress."""

import math
import time
from collections.abc import Callable
from ctypes import c_double

MAX_POINTS = 500
SEND_SECONDS = 0.2

Point = tuple[int, float]


class Report:
    """Cheap enough to call in every round. Points come from one thread at a time."""

    def __init__(self, progress: c_double, send_curve: Callable[[list[Point]], None]) -> None:
        self._progress = progress
        self._send_curve = send_curve
        self._points: list[Point] = []  # Evenly spaced, except for the last, which is always the newest.
        self._spacing = 1
        self._is_unsent = False
        self._next_send = 0.0

    @property
    def curve(self) -> list[Point]:
        return list(self._points)

    def __call__(self, fraction: float, point: Point | None = None) -> None:
        """`point` is (round, loss). A round no later than the last one begins a new curve."""
        self._progress.value = fraction
        if point and math.isfinite(point[1]):
            self._add((int(point[0]), float(point[1])))
        if self._is_unsent and time.monotonic() >= self._next_send:
            self._is_unsent, self._next_send = False, time.monotonic() + SEND_SECONDS
            self._send_curve(self.curve)

    def _add(self, point: Point) -> None:
        points = self._points
        if points and point[0] <= points[-1][0]:
            points.clear()
            self._spacing = 1
        if len(points) > 1 and points[-1][0] - points[-2][0] < self._spacing:
            points.pop()
        if len(points) == MAX_POINTS:
            del points[1::2]
            self._spacing *= 2
        points.append(point)
        self._is_unsent = True
