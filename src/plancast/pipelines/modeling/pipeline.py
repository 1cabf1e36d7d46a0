from kedro.pipeline import Node, Pipeline

from plancast.pipelines.modeling import nodes
from plancast.pipelines.names import TASKS, ModelRun, runs_of

CATALOG_INPUTS = {"statistics": "statistics", "all_operators": "params:encoding.all_operators"}


def create_pipeline() -> Pipeline:
    runs = runs_of(*TASKS)
    trained = {run.model: run for run in runs}.values()  # A shared model is trained once.
    return Pipeline([*map(_baselines, TASKS), *map(_train, trained), *map(_predict, runs)])


def _baselines(task: str) -> Node:
    inputs = [f"params:name.{task}", f"{task}/examples"]
    return Node(nodes.fit_baselines, inputs, f"{task}/baselines", name=f"fit_baselines_{task}")


def _train(run: ModelRun) -> Node:
    task = None if run.model_class.shared else run.task
    inputs = CATALOG_INPUTS | {
        "name": run.name_inputs["name"],
        "plans": run.plans,
        "settings": f"params:{run.model_class.parameters(run.name, task)}",
        "seed": "params:seed",
        "repeats": "params:repeats",
    }
    if task:
        inputs |= run.name_inputs | {"training": run.training, "examples": f"{task}/examples"}
    if run.model_class.vectorize:
        inputs["vectorizers"] = run / "vectorizer"
    name = f"train_{task}_{run.name}" if task else f"train_{run.name}"
    return Node(nodes.train, inputs, run.model, name=name)


def _predict(run: ModelRun) -> Node:
    inputs = run.name_inputs | CATALOG_INPUTS
    inputs |= {"trained": run.model, "examples": f"{run.task}/examples", "seed": "params:seed"}
    name = f"predict_{run.task}_{run.name}"
    if run.model_class.attention:
        outputs = [run / "predictions", run / "attention"]
        return Node(nodes.predict_with_attention, inputs, outputs, name=name)
    return Node(nodes.predict, inputs, run / "predictions", name=name)
