"""A run from start to end: which nodes it has, how it fails, and what it leaves running."""

from collections.abc import Collection, Iterable
from contextlib import nullcontext
from typing import Any

import click
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DatasetNotFoundError
from kedro.pipeline import Pipeline
from kedro.runner import ParallelRunner

from plancast.errors import PlancastError
from plancast.failures import explained
from plancast.pipeline_registry import all_nodes
from plancast.pipelines.console import say
from plancast.pipelines.lineage import Lineage
from plancast.pipelines.names import DEFAULT_TASKS, STAGES
from plancast.pipelines.signals import stoppable
from plancast.pipelines.workers import TiedRunner


class Session(KedroSession):
    def run(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        # A notebook or a script keeps its own handling of signals.
        is_command = click.get_current_context(silent=True)
        with stoppable() if is_command else nullcontext(), explained():
            from plancast.postgres.cluster import stop_private_cluster

            try:
                return super().run(*arguments, **self._completed(options))
            except DatasetNotFoundError as error:
                raise PlancastError(f"{error} Check the name in conf/base/catalog.yml.") from None
            finally:
                stop_private_cluster()

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        if type(options.get("runner")) is ParallelRunner:
            options["runner"] = TiedRunner(options["runner"])
        names = options.get("pipeline_names") or []
        _check_known("pipeline", names, pipelines)
        chosen = sum((pipelines[name] for name in names or ["__default__"]), Pipeline([]))
        tags = {tag for node in chosen.nodes for tag in node.tags}
        _check_known("tag", options.get("tags") or [], tags)
        _check_selection(chosen, options)
        if names and set(names) <= set(STAGES) and not options.get("node_names"):
            options["node_names"] = self._nodes_of_stored_tasks(chosen)
        return options

    def _nodes_of_stored_tasks(self, stages: Pipeline) -> list[str]:
        """After one experiment, a stage run alone goes on with that task and not the other."""
        lineage = Lineage(all_nodes(), self.load_context().catalog)
        absent = [
            task
            for task in DEFAULT_TASKS
            if f"{task}/examples" not in stages.all_outputs()
            and not lineage.matching(f"{task}/examples")
        ]
        if len(absent) == len(DEFAULT_TASKS):
            absent = []
        for task in absent:
            say(f"Leaving out {task}: it has no stored examples for these parameters.")
        return [node.name for node in stages.nodes if not any(task in node.name for task in absent)]


def _check_selection(pipeline: Pipeline, options: dict[str, Any]) -> None:
    """Kedro would end in a traceback."""
    filters = ("tags", "from_nodes", "to_nodes", "node_names", "from_inputs", "to_outputs")
    chosen = {name: options.get(name) for name in filters}
    try:
        pipeline.filter(**chosen, node_namespaces=options.get("namespaces"))
    except ValueError as error:
        raise PlancastError(
            f"{str(error).rstrip('.')}. `kedro registry describe PIPELINE` lists the nodes."
        ) from None


def _check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise PlancastError(
                f"There is no {kind} `{name}` here. Choose from {', '.join(sorted(known))}."
            )
