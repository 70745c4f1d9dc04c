"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Work that ends sooner shows no bar.
DELAY_SECONDS = 0.3
LAYOUT = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}"

Advance = Callable[[str, float], None]


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(is_shown: bool) -> Iterator[Advance]:
    """Gives a function that takes a label and the share that is done."""
    if not is_shown:
        yield lambda label, share: None
        return
    from tqdm import tqdm

    with tqdm(total=1000, bar_format=LAYOUT, delay=DELAY_SECONDS, miniters=0, leave=False) as bar:

        def advance(label: str, share: float) -> None:
            bar.set_description_str(label, refresh=False)
            bar.update(int(1000 * share) - bar.n)

        yield advance
