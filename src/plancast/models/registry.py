"""The models of the study by name: plancast's own, and those of installed packages."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from plancast.errors import PlancastError
from plancast.models.interface import Model

GROUP = "plancast.models"
BUILT_IN = {
    "glove": "plancast.models.seq2seq.adapter:Glove",
    "bow": "plancast.models.seq2seq.adapter:Bow",
    "stats": "plancast.models.stats.adapter:Stats",
    "graph": "plancast.models.graph.adapter:Graph",
    "tree_conv": "plancast.models.run_time.adapter:TreeConvolution",
}


@cache
def models() -> dict[str, type[Model]]:
    """Each model's class, under the name of its tag, its parameters and its MLflow runs."""
    found = {name: EntryPoint(name, target, GROUP).load() for name, target in BUILT_IN.items()}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        place = f"The entry point `{entry.name} = {entry.value}` in {GROUP}"
        if entry.name in found or not entry.name.isidentifier():
            raise PlancastError(f"{place} needs a name of its own, of letters, digits and `_`.")
        try:
            found[entry.name] = model = entry.load()
        except (ImportError, AttributeError) as error:
            raise PlancastError(f"{place} does not load: {error}. Fix or uninstall it.") from error
        if not (isinstance(model, type) and issubclass(model, Model) and hasattr(model, "tasks")):
            raise PlancastError(f"{place} must name a subclass of Model that sets `tasks`.")
    return found


def models_of(task: str) -> dict[str, type[Model]]:
    return {name: model for name, model in models().items() if task in model.tasks}


def enrichment_groups() -> list[str]:
    """The groups of the parameters `enrichment`, each of which generates training queries."""
    return sorted({model.enrichment for model in models().values() if model.enrichment})


def settings_fields(taken: Collection[str]) -> dict[str, Any]:
    """The type and the default of each model's parameters, but for those that are `taken`.

    The default is None where a setting has none: commands that do not train it must still run.
    """
    fields = {}
    for name, model in models().items():
        if name not in taken:
            required = any(each.is_required() for each in model.Settings.model_fields.values())
            fields[name] = (model.Settings, None if required else model.Settings())
        elif name not in BUILT_IN:
            raise PlancastError(f"`{name}` is a parameter of plancast. Rename it in {GROUP}.")
    return fields
