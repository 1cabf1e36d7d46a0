"""Every parameter of the project. Their values are in conf/base/parameters*.yml."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, field_validator

from plancast.errors import PlancastError
from plancast.evaluation.settings import SplitSettings
from plancast.models.registry import enrichment_groups, models, settings_fields
from plancast.models.seq2seq.settings import Seq2SeqTasks
from plancast.tuning.settings import Seconds, TuneSettings
from plancast.vectorizers.settings import BowSettings, GloveSettings
from plancast.workloads.generator.settings import GeneratorSettings


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class WorkloadSettings(_Settings):
    name: Literal["lahman", "cosql", "source"]
    path: Annotated[str, Field(coerce_numbers_to_str=True)] | list[str] | None
    encoding: str | None = None
    seed: int = Field(ge=0)

    @field_validator("path", mode="before")
    @classmethod
    def _dash(cls, path: Any) -> Any:
        """YAML reads the `-` of standard input as a list."""
        return "-" if path == [None] else path


class ExplainSettings(_Settings):
    timeout_seconds: float = Field(gt=0, le=3600)


class MeasureSettings(_Settings):
    budget: Seconds
    generated: int = Field(ge=0, le=1_000_000)


class DaskSettings(_Settings):
    address: str | None


class EncodingSettings(_Settings):
    all_operators: bool


ModelName: Any = Literal[*models()]
_GROUPS: dict[str, Any] = dict.fromkeys(enrichment_groups(), (GeneratorSettings, None))
EnrichmentSettings: Any = create_model(
    "EnrichmentSettings", __base__=_Settings, seed=(int, Field(ge=0)), **_GROUPS
)


class Parameters(_Settings):
    """All but the models' own, which `validated` adds."""

    seed: int = Field(ge=0, lt=2**32)
    repeats: int = Field(1, ge=1, le=100)
    models: list[ModelName] | None = None
    workload: WorkloadSettings
    generator: GeneratorSettings
    explain: ExplainSettings
    measure: MeasureSettings
    dask: DaskSettings
    split: SplitSettings
    encoding: EncodingSettings
    enrichment: EnrichmentSettings
    bow: BowSettings
    glove: GloveSettings
    seq2seq: Seq2SeqTasks
    tune: TuneSettings


_ALL = create_model("Parameters", __base__=Parameters, **settings_fields(Parameters.model_fields))


def validated(values: dict[str, Any]) -> Parameters:
    try:
        return _ALL.model_validate(values)
    except ValidationError as error:
        problems = "\n".join(f"  {_explained(each)}" for each in error.errors())
        raise PlancastError(
            f"Check --params and the parameters*.yml files in conf/:\n{problems}"
        ) from None


def flattened(value: Any, name: str) -> dict[str, Any]:
    """A parameter's plain values, by the dotted names that --params takes."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    if not isinstance(value, dict):
        return {name: value}
    return {
        dotted: leaf
        for key, inner in value.items()
        for dotted, leaf in flattened(inner, f"{name}.{key}").items()
    }


def _explained(problem: Mapping[str, Any]) -> str:
    *parents, last = path = list(map(str, problem["loc"]))
    name = ".".join(path)
    model: Any = _ALL
    if problem["type"] == "extra_forbidden":
        for parent in parents:
            model = model.model_fields[parent].annotation
        known = list(model.model_fields)
        if close := get_close_matches(last.lower(), known, n=1):
            return f"{name} is not a parameter. Did you mean {'.'.join([*parents, *close])}?"
        return f"{name} is not a parameter. Those beside it are {', '.join(known)}."
    if problem["type"] == "model_type":
        return f"{name} is a group of parameters. Set {name}.NAME, or leave the group out."
    if problem["type"] == "missing":
        return f"{name} is missing."
    shown = name if isinstance(problem["input"], dict) else f"{name}={problem['input']}"
    return f"{shown}: {problem['msg']}."
