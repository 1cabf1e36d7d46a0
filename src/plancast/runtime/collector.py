"""Python's garbage collector, set for processes that import large libraries."""

import atexit
import gc
from functools import cache


@cache
def collect_rarely() -> None:
    """By default the libraries' objects are searched again and again, and once more at the exit.

    They all stay to the end, and the searches take a third of a short run.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
