"""A run's model, test set and predictions, as MLflow's own objects."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from plancast.runtime.manifest import is_private

if TYPE_CHECKING:
    import pandas as pd
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo

    from plancast.models.serving import SqlModel
    from plancast.runtime.stored import Stored


class Tested(NamedTuple):
    model: SqlModel
    example: pd.DataFrame  # of the model's input
    predictions: pd.DataFrame  # the test set's columns, up to `target`, and then the answers


def log_tested(
    client: MlflowClient, run: RunInfo, tested: Tested, parameters: Any, dataset: Stored
) -> dict[str, str]:
    """Returns the fields that tie a metric to the model and the test set."""
    from mlflow import entities, models, pyfunc

    # Runs with the same digest have the same split.
    name = "{workload}, {split}, {task}".format(**parameters)
    sources, queries = dataset.made_from(), tested.predictions
    digest = (sources.get("splits") or sources["run_time/timings"]).fingerprint[:8]
    kinds = {"i": "long", "f": "double"}
    types = {n: kinds.get(t.kind, "string") for n, t in queries.loc[:, :"target"].dtypes.items()}
    about = {"mlflow_colspec": _schema(types).to_dict()}, {"num_rows": len(queries)}
    test_set = entities.Dataset(name, digest, "code", '{"tags": {}}', *map(json.dumps, about))
    use = [entities.InputTag("mlflow.data.context", "test")]
    client.log_inputs(run.run_id, [entities.DatasetInput(test_set, use)])
    client.log_table(run.run_id, queries, "predictions.json")

    logged = client.create_logged_model(run.experiment_id, "model", run.run_id, {}, parameters)
    columns = dict.fromkeys(tested.example, "string"), tested.model.output_types
    # Statistics hold column values, so those of a user's own database stay out of MLflow.
    private, statistics = is_private(parameters), dataset.sources["statistics"]
    place = {"catalog": statistics.files.unstrip_protocol(str(statistics.filepath))}
    with tempfile.TemporaryDirectory() as folder:
        meta = pyfunc.save_model(
            folder,
            type(tested.model).__module__,
            mlflow_model=models.Model(run_id=run.run_id, model_id=logged.model_id),
            signature=models.ModelSignature(*map(_schema, columns)),
            input_example=tested.example,
            pip_requirements=tested.model.requirements,  # or MLflow would infer them, slowly
            model_config=place if private else None,
        )
        tested.model.save(Path(folder), with_catalog=not private)
        meta.model_size_bytes = None  # It was measured without the model's files.
        meta.save(Path(folder, "MLmodel"))
        client.log_model_artifacts(logged.model_id, folder)
    client.log_outputs(run.run_id, [entities.LoggedModelOutput(logged.model_id, 0)])
    client.finalize_logged_model(logged.model_id, "READY")
    return {"model_id": logged.model_id, "dataset_name": name, "dataset_digest": digest}


def _schema(types: Mapping[str, str]) -> Any:
    from mlflow.types import ColSpec, Schema

    return Schema([ColSpec(kind, column) for column, kind in types.items()])
