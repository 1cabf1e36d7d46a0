"""The project's pipelines, all cut from one graph of nodes.

A stage is a namespace and a tag. A node is also tagged with every model whose runs need it.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from kedro.pipeline import Pipeline

from plancast.pipelines.names import DEFAULT_TASKS, STAGES, TASKS, vectorizers_of


def register_pipelines() -> dict[str, Pipeline]:
    default = _experiments(DEFAULT_TASKS)
    return {
        "__default__": default,
        **{stage: default.only_nodes_with_tags(stage) for stage in STAGES},
        **{task: _experiments([task]) for task in TASKS},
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
    runs: dict[str, list[str]] = {}
    for task in TASKS:
        for vectorizer in vectorizers_of(task):
            runs.setdefault(vectorizer, []).append(f"{task}/{vectorizer}/run")
    needs = {vectorizer: set(graph.to_outputs(*names).nodes) for vectorizer, names in runs.items()}
    return Pipeline(
        node.tag([vectorizer for vectorizer, needed in needs.items() if node in needed])
        for node in graph.nodes
    )


def _experiments(tasks: Iterable[str]) -> Pipeline:
    runs = [f"{task}/{vectorizer}/run" for task in tasks for vectorizer in vectorizers_of(task)]
    return all_nodes().to_outputs(*runs)
