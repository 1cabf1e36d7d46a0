from kedro.pipeline import Node, Pipeline

from plancast.models.registry import enrichment_groups
from plancast.pipelines.encoding import nodes
from plancast.pipelines.names import TASKS, ModelRun, runs_of
from plancast.pipelines.plan_extraction.pipeline import SERVER_INPUTS

_CATALOG = ["statistics", "params:encoding.all_operators"]


def create_pipeline() -> Pipeline:
    training_sets = {run.training: run for run in runs_of(*TASKS) if not run.model_class.shared}
    return Pipeline(
        [
            Node(
                nodes.split_queries, ["plans", "statistics", "params:split"], "splits", name="split"
            ),
            Node(nodes.own_plans, ["plans", "splits"], "own_training", name="gather_own_training"),
            *map(_training_plans, enrichment_groups()),
            *map(_examples, TASKS),
            *map(_training_set, training_sets.values()),
        ]
    )


def _training_plans(group: str) -> Node:
    settings = ["params:split", f"params:enrichment.{group}", "params:enrichment.seed"]
    return Node(
        nodes.gather_training_plans,
        [f"params:name.{group}", "plans", "splits", *settings, *SERVER_INPUTS],
        f"{group}_training",
        name=f"gather_{group}_training",
    )


def _examples(task: str) -> Node:
    return Node(
        nodes.encode,
        [f"params:name.{task}", "plans", "splits", *_CATALOG],
        [f"{task}/examples", f"{task}/unencoded"],
        name=f"encode_{task}",
    )


def _training_set(run: ModelRun) -> Node:
    return Node(
        nodes.encode_training_set,
        [f"params:name.{run.task}", run.plans, f"{run.task}/examples", *_CATALOG],
        run.training,
        name=f"encode_{run.training.replace('/', '_')}",
    )
