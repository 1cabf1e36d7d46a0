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
from plancast.models.registry import models
from plancast.pipeline_registry import all_nodes
from plancast.pipelines.names import DEFAULT_TASKS, STAGES
from plancast.runtime.console import remedied, say
from plancast.runtime.lineage import Lineage
from plancast.runtime.project import current_project
from plancast.runtime.reuse import Reusing
from plancast.runtime.signals import stoppable
from plancast.runtime.workers import TiedRunner

_FILTERS = ("tags", "from_nodes", "to_nodes", "node_names", "from_inputs", "to_outputs")


class Session(KedroSession):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Kedro-Viz's hooks write .viz/ in whichever Kedro project the working folder is in.
        at_home = self._project_path == current_project()
        for name in ("kedro-dataset-stats", *(() if at_home else ("pipeline-run-hook",))):
            self._hook_manager.unregister(name=name)

    def run(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        # A notebook or a script keeps its own handling of signals.
        is_command = click.get_current_context(silent=True)
        with stoppable() if is_command else nullcontext(), explained():
            from plancast.postgres.cluster import stop_private_cluster

            try:
                return super().run(*arguments, **self._completed(options))
            except DatasetNotFoundError as error:
                raise PlancastError(f"{error} Check the name in conf/base/catalog.yml.") from None
            except PlancastError as error:
                if is_command:
                    error.args = (remedied(str(error)),)
                raise
            finally:
                stop_private_cluster()
                for node in all_nodes().nodes:
                    if isinstance(node.func, Reusing):
                        node.func = node.func.__wrapped__

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        if type(options.get("runner")) is ParallelRunner:
            options["runner"] = TiedRunner(options["runner"])
        name = options.pop("pipeline_name", None) or _pipeline_with_goals(options)
        names = options["pipeline_names"] = options.get("pipeline_names") or [name]
        _check_known("pipeline", names, pipelines)
        chosen = sum((pipelines[name] for name in names), Pipeline([]))
        tags = {tag for node in chosen.nodes for tag in node.tags}
        _check_known("tag", options.get("tags") or [], tags)
        try:  # Kedro would end in a traceback.
            filters = {name: options.get(name) for name in _FILTERS}
            chosen.filter(**filters, node_namespaces=options.get("namespaces"))
        except ValueError as error:
            raise PlancastError(
                f"{str(error).rstrip('.')}. `kedro registry describe PIPELINE` lists the nodes."
            ) from None
        kept = self._of_stored_tasks(chosen) if set(names) <= set(STAGES) else chosen
        wanted = self.load_context().params["models"]
        if wanted and models().keys().isdisjoint(options.get("tags") or ()):
            kept -= kept.only_nodes_with_tags(*models()) - kept.only_nodes_with_tags(*wanted)
        if kept is not chosen and not options.get("node_names"):
            options["node_names"] = [node.name for node in kept.nodes]
        return options

    def _of_stored_tasks(self, stages: Pipeline) -> Pipeline:
        """After one experiment, a stage run alone goes on with that task and not the other."""
        if not any((stages - pipelines[task]).nodes for task in DEFAULT_TASKS):
            return stages
        lineage = Lineage(all_nodes(), self.load_context().catalog)
        stored = [task for task in DEFAULT_TASKS if lineage.matching(f"{task}/examples")]
        if len(stored) != 1 or f"{stored[0]}/examples" in stages.all_outputs():
            return stages
        for task in {*DEFAULT_TASKS} - {*stored}:
            say(f"Leaving out {task}: it has no stored examples for these parameters.")
        return stages & pipelines[stored[0]]


def _pipeline_with_goals(options: dict[str, Any]) -> str:
    """The first pipeline with the nodes or datasets to run to. Kedro-Viz's commands name none."""
    goals = {*(options.get("to_nodes") or ()), *(options.get("to_outputs") or ())}
    for name, pipeline in pipelines.items():
        if goals <= pipeline.all_outputs() | {node.name for node in pipeline.nodes}:
            return name
    return "__default__"


def _check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in sorted({*names} - {*known}):
        choices = ", ".join(sorted(known))
        raise PlancastError(f"There is no {kind} `{name}` here. Choose from {choices}.")
