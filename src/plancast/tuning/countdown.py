"""The time that is left of a budget."""

import time
from collections.abc import Callable

from plancast.models.training import Progress


def countdown(
    budget: float, spent: float = 0, progress: Progress | None = None
) -> Callable[[], float]:
    """A function for the milliseconds that are left of a budget in seconds."""
    end = time.monotonic() + budget - spent

    def left_ms() -> float:
        left = end - time.monotonic()
        if progress:
            progress(int(min(budget - left, budget)), int(budget))
        return 1000 * left

    return left_ms
