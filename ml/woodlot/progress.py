"""A progress bar on standard error, for a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

STEPS = 1000
DELAY_SECONDS = 0.3  # Work that ends sooner shows no bar.


@contextmanager
def progress_bar(label: str, is_shown: bool | None, at_once: bool = False) -> Iterator[Callable[..., None]]:
    """Gives a function that takes the share that is done. By default the bar shows if a person may see it."""
    if is_shown is None:
        is_shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not is_shown:
        yield lambda *_: None
        return
    delay = 0 if at_once else DELAY_SECONDS
    layout = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}"
    with tqdm(desc=label, total=STEPS, bar_format=layout, delay=delay, miniters=0, leave=False) as bar:
        yield lambda share, point=None: bar.update(int(STEPS * share) - bar.n)
