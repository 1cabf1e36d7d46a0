"""A run from start to end: which nodes it has, how it fails, and what it leaves running."""

from collections.abc import Collection, Iterable
from typing import Any

import click
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from kedro.io import DatasetError
from kedro.pipeline import Pipeline

from plancast.errors import PlancastError
from plancast.pipeline_registry import all_nodes
from plancast.pipelines.console import say
from plancast.pipelines.lineage import Lineage
from plancast.pipelines.names import DEFAULT_TASKS, STAGES


class RunError(click.ClickException, PlancastError):
    """The command line shows its message, and no traceback."""


class Session(KedroSession):
    def run(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        from plancast.postgres.cluster import stop_private_cluster

        try:
            names = options.get("pipeline_names") or []
            _check_known("pipeline", names, pipelines)
            chosen = sum((pipelines[name] for name in names or ["__default__"]), Pipeline([]))
            tags = {tag for node in chosen.nodes for tag in node.tags}
            _check_known("tag", options.get("tags") or [], tags)
            if names and set(names) <= set(STAGES) and not options.get("node_names"):
                options["node_names"] = self._nodes_of_stored_tasks(chosen)
            return super().run(*arguments, **options)
        except (PlancastError, DatasetError) as error:
            # Kedro wraps whatever a dataset raises.
            cause = error.__cause__ if isinstance(error, DatasetError) else error
            if not isinstance(cause, PlancastError):
                raise
            raise RunError(str(cause)) from None
        finally:
            stop_private_cluster()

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


def _check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise PlancastError(
                f"There is no {kind} `{name}` here. Choose from {', '.join(sorted(known))}."
            )
