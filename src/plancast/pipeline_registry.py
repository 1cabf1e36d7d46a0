"""The project's pipelines, all cut from one graph of nodes.

A stage is a namespace and a tag. A node is also tagged with every model whose runs need it.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from kedro.pipeline import Pipeline

from plancast.models.interface import RUN_TIME
from plancast.pipelines import run_time
from plancast.pipelines.names import DEFAULT_TASKS, STAGES, TASKS, runs_of


def register_pipelines() -> dict[str, Pipeline]:
    default = _experiments(DEFAULT_TASKS)
    return {
        "__default__": default,
        **{stage: default.only_nodes_with_tags(stage) for stage in STAGES},
        **{task: _experiments([task]) for task in (*TASKS, RUN_TIME)},
        "tune": all_nodes().to_outputs("tune/run"),
    }


@cache
def all_nodes() -> Pipeline:
    graph = Pipeline(
        Pipeline(
            import_module(f"plancast.pipelines.{stage}.pipeline").create_pipeline(),
            namespace=stage,
            prefix_datasets_with_namespace=False,
            tags=stage,
        )
        for stage in (*STAGES, "tune")
    )
    graph += run_time.create_pipeline()
    outputs: dict[str, list[str]] = {}
    for run in runs_of(*TASKS, RUN_TIME):
        outputs.setdefault(run.name, []).append(run / "run")
    needs = {model: set(graph.to_outputs(*names).nodes) for model, names in outputs.items()}
    return Pipeline(
        node.tag([model for model, needed in needs.items() if node in needed])
        for node in graph.nodes
    )


def _experiments(tasks: Iterable[str]) -> Pipeline:
    return all_nodes().to_outputs(*(run / "run" for run in runs_of(*tasks)))
