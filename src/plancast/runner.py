"""`kedro run --runner=plancast.runner.DaskRunner`. See docs/reference/configuration.md."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from kedro.io import CatalogProtocol
from kedro.pipeline import Node, Pipeline
from kedro.runner import AbstractRunner, Task

from plancast.errors import PlancastError
from plancast.runtime.console import say
from plancast.runtime.mlflow_run import TrackedRun
from plancast.runtime.parameters import flattened
from plancast.runtime.remote import Parcel
from plancast.runtime.servers import ServerCredentials
from plancast.runtime.stored import Stored

if TYPE_CHECKING:
    from distributed import Client, Future
    from pluggy import PluginManager

_LOCAL_PATHS = ("workload.path", "glove.path", "tune.out")
_KEPT = "What was finished is kept: run the same command to go on."


class DaskRunner(AbstractRunner):
    """Hands Dask the graph of nodes. Data passes between them through the catalog alone."""

    def _run(
        self,
        pipeline: Pipeline,
        catalog: CatalogProtocol,
        hook_manager: PluginManager | None = None,
        run_id: str | None = None,
    ) -> None:
        needs, topic = pipeline.node_dependencies, f"plancast-{uuid4().hex}"
        local = [node for node in pipeline.nodes if stays_here(node, catalog)]
        remote = [node for node in pipeline.nodes if node not in local]
        sent: dict[Node, Future] = {}
        done: set[Node] = set()
        with _cluster(catalog.load("params:dask.address")) as client:
            from distributed import wait

            client.subscribe_topic(topic, lambda event: say(event[1]))
            while len(done) < len(pipeline.nodes):
                for node in remote:
                    if node not in sent and needs[node] <= done | sent.keys():
                        parcel = Parcel.of(node, catalog, topic)
                        earlier = [sent[each] for each in needs[node] - done]
                        key = f"{node.name}-{uuid4().hex}"
                        sent[node] = client.submit(parcel, *earlier, key=key)
                if ready := [node for node in local if node not in done and needs[node] <= done]:
                    Task(ready[0], catalog, self._is_async, hook_manager, run_id).execute()
                    done.add(ready[0])
                else:
                    running = [future for node, future in sent.items() if node not in done]
                    wait(running, return_when="FIRST_COMPLETED")
                for node in [node for node in sent if node not in done and sent[node].done()]:
                    sent[node].result()
                    done.add(node)

    def _get_executor(self, max_workers: int) -> None:
        """An executor would hide the graph from Dask."""


def stays_here(node: Node, catalog: CatalogProtocol) -> bool:
    """Whether it uses the user's files, PostgreSQL or MLflow.

    On a worker, a path, `localhost` or libpq's variables could each mean something else.
    """
    inputs = [catalog.get(name) for name in node.inputs]
    parameters: dict[str, Any] = {}
    for name in node.inputs:
        if name.startswith("params:"):
            parameters |= flattened(catalog.load(name), name.removeprefix("params:"))
    return (
        not any(isinstance(each, Stored) for each in inputs)  # It brings data in from outside.
        or any(isinstance(each, ServerCredentials) for each in inputs)
        or any(isinstance(catalog.get(name), TrackedRun) for name in node.outputs)
        or any(map(parameters.get, _LOCAL_PATHS))
    )


@contextmanager
def _cluster(address: str | None) -> Iterator[Client]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise PlancastError("DaskRunner needs Dask: pip install 'plancast[dask]'") from None
    if not address:
        raise PlancastError("Name the scheduler, as in --params dask.address=tcp://HOST:8786")
    for name in ("distributed", "distributed.client"):  # They log the errors that they raise.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise PlancastError(
            f"Cannot reach the Dask scheduler at {address}: {error}\n"
            "Check that `dask scheduler` is running there, or change dask.address."
        ) from None
    try:
        with client, client.as_current():
            if not client.nthreads():
                say(f"The cluster has no worker yet. Start one with `dask worker {address}`.")
            yield client
    except KilledWorker as error:
        raise PlancastError(
            f"Dask's workers died while they ran {error.task}, perhaps for want of memory. {_KEPT}"
        ) from None
    except (CancelledError, CommClosedError):
        raise PlancastError(f"Lost the Dask scheduler at {address}. {_KEPT}") from None
