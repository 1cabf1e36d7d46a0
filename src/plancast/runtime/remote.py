"""A node on its way to a Dask worker, and what the worker does with it.

The scheduler imports this module too, so Kedro is imported only where a node runs.
"""

from __future__ import annotations

import io
import pickle
import threading
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.failures import explained
from plancast.runtime.collector import collect_rarely
from plancast.runtime.manifest import fingerprint_of
from plancast.runtime.project import use_shipped_logging

if TYPE_CHECKING:
    from kedro.io import CatalogProtocol
    from kedro.pipeline import Node

# Keras keeps one seed for the whole process, so two trainings in its threads would not repeat.
_one_node_at_a_time = threading.Lock()


@cache
def installed_code() -> str:
    return fingerprint_of(Path(__file__).parents[1], "*.py") + version("postgast")


@dataclass(frozen=True)
class Parcel:
    """Dask logs a failed task's text, and a file system's password may be among the contents."""

    topic: str  # of the events that carry the node's progress back
    code: str
    contents: bytes = field(repr=False)

    @classmethod
    def of(cls, node: Node, catalog: CatalogProtocol, topic: str) -> Parcel:
        """A parcel of a node and its own datasets alone, so that no DSN travels."""
        datasets = {name: catalog.get(name) for name in (*node.inputs, *node.outputs)}
        return cls(topic, installed_code(), pickle.dumps((node, datasets)))

    def __call__(self, *_earlier_nodes: None) -> None:
        from distributed import get_worker

        worker = get_worker()
        progress = _Forwarded(partial(worker.log_event, self.topic))
        try:
            with _one_node_at_a_time, redirect_stderr(progress), explained():
                return self._run(f"The Dask worker {worker.address}")
        except PlancastError as error:
            failure: Exception = PlancastError(str(error))
        except Exception:
            failure = RuntimeError(f"On {worker.address}: {traceback.format_exc()}")
        # Dask's client waits for ever for an error whose traceback is too deep to pickle.
        raise failure

    def _run(self, worker: str) -> None:
        if self.code != installed_code():
            raise PlancastError(
                f"{worker} has another plancast or postgast than this machine. "
                "Install the same versions there, and restart the workers."
            )
        collect_rarely()
        use_shipped_logging()
        from kedro.io import DataCatalog
        from kedro.pipeline import Pipeline
        from kedro.runner import SequentialRunner

        from plancast.runtime.stored import Stored

        try:
            node, datasets = pickle.loads(self.contents)
        except ImportError as error:
            raise PlancastError(f"{worker} lacks {error.name}. Install it there.") from None
        inputs, outputs = (
            {name: datasets[name] for name in names if isinstance(datasets[name], Stored)}
            for names in (node.inputs, node.outputs)
        )
        if unseen := [name for name, dataset in inputs.items() if not dataset.exists()]:
            raise PlancastError(
                f"{worker} cannot see `{unseen[0]}`. Set `data` in conf/local/globals.yml to a "
                "path that all the machines share, and give the workers the rights to it."
            )
        # Dask runs a task again when its worker is lost, even one that had finished.
        if not all(dataset.exists() for dataset in outputs.values()):
            for dataset in outputs.values():
                dataset.discard()
            SequentialRunner().run(Pipeline([node]), DataCatalog(datasets))


class _Forwarded(io.StringIO):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send

    def flush(self) -> None:
        for line in self.getvalue().splitlines():
            self._send(line)
        self.truncate(self.seek(0))
