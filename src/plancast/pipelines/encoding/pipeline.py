from kedro.pipeline import Node, Pipeline

from plancast.pipelines.encoding import nodes
from plancast.pipelines.names import TASKS
from plancast.pipelines.plan_extraction.pipeline import SERVER_INPUTS
from plancast.pipelines.wiring import given, named

_ALL_OPERATORS = "params:encoding.all_operators"


def create_pipeline() -> Pipeline:
    split = Node(
        nodes.split_queries, ["plans", "statistics", "params:split"], "splits", name="split"
    )
    tasks = (node for task in TASKS for node in _task_nodes(task))
    graph = Node(
        nodes.assemble_graph_training_set,
        ["plans", "splits", "plans_for_graph"],
        "graph_training",
        name="assemble_graph_training_set",
    )
    return Pipeline([split, _enrichment("seq2seq"), _enrichment("graph"), graph, *tasks])


def _enrichment(model: str) -> Node:
    settings = ["params:split", f"params:enrichment.{model}", "params:enrichment.seed"]
    return Node(
        given(nodes.generate_training_plans, model),
        ["splits", *settings, *SERVER_INPUTS, f"earlier_plans_for_{model}"],
        f"plans_for_{model}",
        name=f"generate_for_{model}",
    )


def _task_nodes(task: str) -> list[Node]:
    return [
        Node(
            given(nodes.encode, task),
            ["plans", "splits", "statistics", _ALL_OPERATORS],
            [f"{task}/examples", f"{task}/unencoded"],
            name=named("encode", task),
        ),
        Node(
            given(nodes.assemble_training_set, task),
            [f"{task}/examples", "plans_for_seq2seq", "statistics", _ALL_OPERATORS],
            f"{task}/training",
            name=named("assemble_training_set", task),
        ),
    ]
