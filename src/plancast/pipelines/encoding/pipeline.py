from collections.abc import Iterator

from kedro.pipeline import Node, Pipeline

from plancast.pipelines.encoding import nodes
from plancast.pipelines.names import TASKS
from plancast.pipelines.plan_extraction.pipeline import SERVER_INPUTS

_GROUPS = ("seq2seq", "graph")  # of the parameters `enrichment`


def create_pipeline() -> Pipeline:
    split = Node(
        nodes.split_queries, ["plans", "statistics", "params:split"], "splits", name="split"
    )
    tasks = (node for task in TASKS for node in _task_nodes(task))
    return Pipeline([split, *map(_training_plans, _GROUPS), *tasks])


def _training_plans(group: str) -> Node:
    settings = ["params:split", f"params:enrichment.{group}", "params:enrichment.seed"]
    return Node(
        nodes.gather_training_plans,
        [f"params:name.{group}", "plans", "splits", *settings, *SERVER_INPUTS],
        f"{group}_training",
        name=f"gather_{group}_training",
    )


def _task_nodes(task: str) -> Iterator[Node]:
    name, shared = f"params:name.{task}", ["statistics", "params:encoding.all_operators"]
    yield Node(
        nodes.encode,
        [name, "plans", "splits", *shared],
        [f"{task}/examples", f"{task}/unencoded"],
        name=f"encode_{task}",
    )
    yield Node(
        nodes.encode_training_set,
        [name, "seq2seq_training", f"{task}/examples", *shared],
        f"{task}/training",
        name=f"encode_{task}_training",
    )
