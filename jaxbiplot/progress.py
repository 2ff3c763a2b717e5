"""A progress bar that appears only on long work, and only where a person is watching."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 1.0  # Seconds before a bar appears.


@contextmanager
def progress(doing: str, total: int | None, unit: str = " rows") -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    began, done, bar = time.monotonic(), 0, None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is not None:
            bar.update(amount)
        elif watched and time.monotonic() - began >= PATIENCE:
            from tqdm import tqdm

            bar = tqdm(desc=doing, total=total, initial=done, unit=unit, unit_scale=total is not None, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
