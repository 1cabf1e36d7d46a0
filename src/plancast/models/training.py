"""The epoch loop of every model: history, early stopping, and the best weights restored."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from plancast.errors import PlancastError

History = list[dict[str, float]]
Progress = Callable[[int, int], None]

KEPT = "kept"  # a key of the one epoch in a history whose weights were kept


class Weighted(Protocol):
    def get_weights(self) -> Any: ...
    def set_weights(self, weights: Any) -> None: ...


def epoch_metrics(training: list[Any], validation: list[Any]) -> dict[str, float]:
    """From each batch's three sums: its loss, what it got right, and what it counted."""
    metrics: dict[str, float] = {}
    for prefix, batches in (("", training), ("val_", validation)):
        loss, right, count = np.sum(batches, axis=0)
        metrics |= {f"{prefix}loss": float(loss / count), f"{prefix}accuracy": float(right / count)}
    return metrics


def run_epochs(
    network: Weighted,
    run_epoch: Callable[[], dict[str, float]],
    epochs: int,
    patience: int,
    monitor: str = "val_loss",
    progress: Progress | None = None,
    min_epochs: int = 0,
) -> History:
    """Train until `monitor` has not improved for `patience` epochs, and keep the best weights.

    `run_epoch` trains once over the data and returns its metrics; `seconds` is added to them.
    A loss improves by falling, any other metric by rising. The lower `val_loss` wins a tie.
    """
    history: History = []
    best, best_epoch, best_weights = (math.inf, math.inf), 0, None
    for epoch in range(epochs):
        started = time.perf_counter()
        metrics = run_epoch()
        if not all(map(math.isfinite, metrics.values())):
            raise PlancastError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate.")
        history.append({**metrics, "seconds": time.perf_counter() - started})
        rank = (metrics[monitor] * (1 if monitor.endswith("loss") else -1), metrics["val_loss"])
        if rank < best:
            best, best_epoch, best_weights = rank, epoch, network.get_weights()
        stop = epoch - best_epoch >= patience and epoch + 1 >= min_epochs
        if progress:
            progress(epochs if stop else epoch + 1, epochs)
        if stop:
            break
    network.set_weights(best_weights)
    history[best_epoch][KEPT] = 1.0
    return history


def kept_epoch(history: Sequence[Mapping[str, float]]) -> int | None:
    """The epoch whose weights the model has, counted from 1, if the history marks one."""
    return next((number for number, epoch in enumerate(history, 1) if KEPT in epoch), None)
