"""The names that pipelines, tags, namespaces and datasets are made of."""

from typing import NamedTuple

from plancast.models.interface import Model
from plancast.models.registry import models, models_of

STAGES = ("ingestion", "plan_extraction", "encoding", "vectorization", "modeling", "reporting")
TASKS = ("operator_impl", "operator_order", "full_plan", "raw_plan")
DEFAULT_TASKS = ("operator_impl", "operator_order")


class ModelRun(NamedTuple):
    """One model on one task, and the names of its datasets."""

    task: str
    name: str

    def __truediv__(self, dataset: str) -> str:
        return f"{self.task}/{self.name}/{dataset}"

    @property
    def model_class(self) -> type[Model]:
        return models()[self.name]

    @property
    def name_inputs(self) -> dict[str, str]:
        """The inputs that tell a node which run it is part of."""
        return {"task": f"params:name.{self.task}", "name": f"params:name.{self.name}"}

    @property
    def model(self) -> str:
        return f"{self.name}_model" if self.model_class.shared else self / "model"

    @property
    def plans(self) -> str:
        """The plans to train and validate on."""
        return f"{self.model_class.enrichment or 'own'}_training"

    @property
    def training(self) -> str:
        """What the model trains on: the task's examples, or for a shared model the plans."""
        if self.model_class.shared:
            return self.plans
        return f"{self.task}/{self.plans.removeprefix('seq2seq_')}"


def runs_of(*tasks: str) -> list[ModelRun]:
    return [ModelRun(task, name) for task in tasks for name in models_of(task)]
