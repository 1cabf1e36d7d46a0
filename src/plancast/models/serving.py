"""A trained model that takes SQL text and needs no server: what `mlflow.pyfunc` loads.

Logged models name this module, so it must keep its name.
"""

from __future__ import annotations

import gzip
import json
from dataclasses import dataclass
from importlib.metadata import Distribution, distribution, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from plancast.errors import PlancastError
from plancast.folders import read_folder, write_folder
from plancast.models.interface import QUESTION_COLUMNS, RUN_TIME, Model, Questions
from plancast.models.registry import GROUP, models
from plancast.planner.planner import Planner
from plancast.plans.examples import encode_input, task_operators
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError

if TYPE_CHECKING:
    import pandas as pd

_KIND, _VERSION = "serving", 1
_CATALOG = "catalog.json.gz"


@dataclass(frozen=True)
class SqlModel:
    """A model, with the task and the catalog that turn SQL into its input."""

    name: str
    model: Model
    task: str
    catalog: Catalog
    all_operators: bool

    @property
    def input_columns(self) -> list[str]:
        return ["sql", "database"] if len(self.catalog.databases) > 1 else ["sql"]

    @property
    def output_types(self) -> dict[str, str]:
        """Each column of `predict`, with MLflow's name for its type."""
        confidence = {"confidence": "double"} if self.task in self.model.calibrated else {}
        return {"prediction": "string", "operators": "string", "error": "string"} | confidence

    @property
    def requirements(self) -> list[str]:
        """The packages that load the model, from where they were installed."""
        added = [entry.dist for entry in entry_points(group=GROUP, name=self.name) if entry.dist]
        return list(map(_requirement, [distribution("plancast"), *added]))

    def predict(self, queries: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row for each query. One that cannot be read gets an `error`, and stops no other."""
        import pandas as pd

        from plancast.models.answers import answers

        databases = queries.get("database", [next(iter(self.catalog.databases))] * len(queries))
        rows = pd.DataFrame(
            map(self._encoded, databases, queries["sql"]), columns=[*QUESTION_COLUMNS, "error"]
        )
        rows = rows.assign(prediction="", operators=rows["input"], confidence=0.0)
        if (read := rows["error"] == "").any():
            asked = rows.loc[read, QUESTION_COLUMNS].reset_index(drop=True)
            found = answers(
                self.model, Questions(asked, self.task, self.catalog, self.all_operators)
            )
            texts = [each if isinstance(each, str) else " ".join(each) for each in found["model"]]
            rows.loc[read, "prediction"] = texts
            rows.loc[read, "confidence"] = list(found.get("confidence", [0.0] * len(found)))
            rows.loc[read & (rows["prediction"] == ""), "error"] = "the model has no answer"
        return rows[list(self.output_types)].set_axis(queries.index)

    def _encoded(self, database: str, sql: Any) -> tuple[str, ...]:
        try:
            if database not in self.catalog.databases:
                raise QueryError(f"unknown database {database!r}")
            query = bind(sql if isinstance(sql, str) else "", self.catalog.of(database))
            operators = task_operators(query, self.task, self.all_operators)
            return database, sql, *encode_input(sql, operators, self.task), ""
        except QueryError as error:
            return database, sql, "", "", str(error)

    def save(self, folder: Path, with_catalog: bool) -> None:
        """Without the catalog, the model is loaded with its path: `model_config["catalog"]`."""
        self.model.save(folder)
        if with_catalog:
            (folder / _CATALOG).write_bytes(gzip.compress(msgspec.json.encode(self.catalog), 1))
        write_folder(folder, _KIND, _VERSION, [self.name, self.task, self.all_operators], {})


class SqlTimer(SqlModel):
    """A model of run times, which plans each query by itself."""

    @property
    def output_types(self) -> dict[str, str]:
        ends = ["expected_ms_low", "expected_ms_high"] if RUN_TIME in self.model.calibrated else []
        return dict.fromkeys(["expected_ms", *ends], "double") | {"error": "string"}

    def predict(self, queries: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        import pandas as pd

        from plancast.models.answers import answers

        rows = pd.DataFrame({"database": next(iter(self.catalog.databases)), "sql": [*queries.sql]})
        rows = rows.assign(plan=None, error=list(map(self._problem, rows["sql"])))
        if len(asked := rows.loc[rows["error"] == "", ["database", "sql", "plan"]]):
            questions = Questions(asked.reset_index(drop=True), RUN_TIME, self.catalog, False)
            rows = rows.join(answers(self.model, questions).set_axis(asked.index))
        names = {"model": "expected_ms", "low": "expected_ms_low", "high": "expected_ms_high"}
        return (
            rows.rename(columns=names).reindex(columns=[*self.output_types]).set_axis(queries.index)
        )

    def _problem(self, sql: Any) -> str:
        try:
            Planner(self.catalog).search(bind(sql if isinstance(sql, str) else "", self.catalog))
        except QueryError as error:
            return str(error)
        return ""


def _requirement(package: Distribution) -> str:
    """A bare name would fetch whatever an index has under it. pip records no password here."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{package.name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{package.name} @ {origin['url']}" if origin else f"{package.name}=={package.version}"


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> SqlModel:
    import fsspec

    (name, task, all_operators), _ = read_folder(path, _KIND, _VERSION)
    if name not in models():
        raise PlancastError(f"Install the package that adds the model `{name}` to plancast.")
    place = (model_config or {}).get("catalog", str(Path(path, _CATALOG)))
    try:
        files, file = fsspec.core.url_to_fs(place)
        with files.open(file, compression="infer") as content:
            catalog = msgspec.json.decode(content.read(), type=Catalog)
    except (OSError, msgspec.DecodeError) as error:
        raise PlancastError(
            f"Cannot read the model's catalog: {error}. That of your own database is not in "
            "MLflow, since statistics hold column values. Name a copy of statistics.json with "
            'load_model(..., model_config={"catalog": PATH}).'
        ) from None
    kind = SqlTimer if task == RUN_TIME else SqlModel
    return kind(name, models()[name].load(Path(path)), task, catalog, all_operators)
