from typing import NamedTuple


class Outcome(NamedTuple):
    """What a trial measured, and each way in which a promise was broken."""

    figures: dict[str, object]
    faults: list[str]
