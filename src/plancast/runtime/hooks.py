"""What happens before and after a run's nodes. These hooks fire in the main process only."""

import sys
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from kedro.utils import is_kedro_project

from plancast.errors import PlancastError
from plancast.models.interface import RUN_TIME
from plancast.pipeline_registry import all_nodes
from plancast.pipelines.names import TASKS
from plancast.pipelines.tune.nodes import conclude
from plancast.runtime.lineage import Lineage
from plancast.runtime.mlflow_run import TrackedRun
from plancast.runtime.ownership import refuse_foreign_store
from plancast.runtime.project import current_project


class LineageHooks:
    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        if catalog.load("params:workload.name") == "source" and any(
            name.startswith("raw_plan/") for name in pipeline.all_outputs()
        ):
            raise PlancastError(
                "raw_plan learns the text of queries, literals included, and would put it in "
                "MLflow. On your own database, run full_plan instead."
            )
        project = Path(run_params["project_path"])
        for store in {
            run.tracker.path for run in _runs(pipeline, catalog) if not run.tracker.override
        }:
            refuse_foreign_store(store, in_project=project == current_project(project))
        Lineage(all_nodes(), catalog).bind(pipeline)


class ResultHooks:
    @hook_impl
    def before_pipeline_run(self, pipeline: Pipeline, catalog: CatalogProtocol) -> None:
        """A server that does not answer should fail the run before training, not after."""
        for run in _runs(pipeline, catalog)[:1]:
            run.tracker.check()

    @hook_impl
    def after_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        if runs := _runs(pipeline, catalog):
            from plancast.pipelines.reporting.ending import (
                compare_runs,
                compare_times,
                print_commands,
            )

            summaries = [run.load() for run in runs]
            if experiments := [each for each in summaries if each["task"] in TASKS]:
                compare_runs(experiments, catalog, runs[0].tracker)
            if timed := [each for each in summaries if each["task"] == RUN_TIME]:
                compare_times(timed, runs[0].tracker)
            in_project = is_kedro_project(Path(run_params["project_path"]))
            print_commands(runs[0].tracker, summaries[0], in_project)
        if "tune/scores" in pipeline.all_outputs():
            sys.stdout.flush()
            conclude(catalog.load("tune/outcomes"), catalog.load("params:tune"))


def _runs(pipeline: Pipeline, catalog: CatalogProtocol) -> list[TrackedRun]:
    datasets = map(catalog.get, sorted(pipeline.all_outputs()))
    return [dataset for dataset in datasets if isinstance(dataset, TrackedRun)]
