"""One MLflow run for each task and vectorizer."""

from __future__ import annotations

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from plancast.datasets.formats import Summary
from plancast.errors import PlancastError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import DatasetInput

EXPERIMENT = "plancast"
URI_VARIABLE = "MLFLOW_TRACKING_URI"


@dataclass(frozen=True)
class Report:
    task: str
    vectorizer: str
    parameters: dict[str, Any]  # beyond those upstream in the pipeline
    metrics: dict[str, float]
    history: list[dict[str, float]]
    files: dict[str, bytes]
    save_model: Callable[[Path], None]


class Tracker:
    """The store that MLFLOW_TRACKING_URI names, or else a SQLite file."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.override = os.environ.get(URI_VARIABLE)

    @property
    def uri(self) -> str:
        return self.override or f"sqlite:///{quote(str(self.path))}"

    @property
    def shown_uri(self) -> str:
        return self._masked(self.uri)

    @property
    def is_served(self) -> bool:
        return urlsplit(self.uri).scheme in ("http", "https")

    @contextmanager
    def experiment(self) -> Iterator[tuple[MlflowClient, str]]:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            # Two processes that create the store at once would corrupt it.
            with self.path.with_name(f"{self.path.name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                client = MlflowClient(self.uri)
                experiment_id = self._experiment_id(client)
            yield client, experiment_id
        except (MlflowException, SQLAlchemyError, OSError) as error:
            raise PlancastError(
                f"Cannot record runs in MLflow at {self.shown_uri}: "
                f"{self._masked(str(error)).partition(chr(10))[0]}\n"
                f"Check that store, or {URI_VARIABLE}. Any finished model is kept: "
                "add `--tags reporting` to the command to record it."
            ) from None

    def _experiment_id(self, client: MlflowClient) -> str:
        if not (found := client.get_experiment_by_name(EXPERIMENT)):
            location = None if self.is_served else self.path.with_name("mlruns").as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(EXPERIMENT, location, tags)
        if found.lifecycle_stage == "deleted":
            raise PlancastError(
                f"The MLflow experiment `{EXPERIMENT}` was deleted. Bring it back with "
                f"`mlflow experiments restore -x {found.experiment_id}`."
            )
        return found.experiment_id

    def _masked(self, text: str) -> str:
        password = urlsplit(self.uri).password
        return text.replace(password, "***") if password else text


class TrackedRun(Summary):
    """Saving a Report logs it, with the parameters and versions upstream, and keeps a summary."""

    def __init__(self, store: dict[str, str], **storage: Any) -> None:
        super().__init__(**storage)
        self.tracker = Tracker(store["path"])

    def write(self, data: Report, path: Path) -> None:
        identity = {
            "task": data.task,
            "vectorizer": data.vectorizer,
            "workload": self._parameters["workload.name"],
            "split": self._parameters.get("split.by", "none"),
        }
        # Without task and vectorizer, the names are the same in all runs, and line up in Compare.
        versions = {
            f"version.{name.rpartition('/')[2]}": source.version
            for name, source in self.made_from().items()
            if not name.endswith(("_plot", "/scores"))
        }
        parameters = identity | data.parameters | self._parameters | versions
        with self.tracker.experiment() as (client, experiment_id):
            name = f"{data.task} {data.vectorizer}"
            run_id = client.create_run(experiment_id, run_name=name).info.run_id
            try:
                _log(client, run_id, parameters, data)
                if "splits" in self.made_from():
                    client.log_inputs(run_id, [self._test_set(identity)])
            except BaseException:
                with suppress(Exception):
                    client.set_terminated(run_id, "FAILED")
                raise
            client.set_terminated(run_id)
        ids = {"experiment_id": experiment_id, "run_id": run_id}
        super().write(identity | ids | {"metrics": data.metrics}, path)

    def _test_set(self, identity: dict[str, str]) -> DatasetInput:
        """Runs with the same digest were tested on the same queries."""
        from mlflow.entities import Dataset, DatasetInput

        name = f"{identity['workload']}, {identity['split']}"
        digest = self.made_from()["splits"].fingerprint[:8]
        return DatasetInput(Dataset(name, digest, source_type="code", source='{"tags": {}}'))


def _log(client: MlflowClient, run_id: str, parameters: dict[str, Any], report: Report) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, 0) for name, value in report.metrics.items()]
    metrics += [
        Metric(f"epoch_{name}", value, now, epoch)
        for epoch, measured in enumerate(report.history, start=1)
        for name, value in measured.items()
    ]
    client.log_batch(run_id, metrics, [Param(name, str(each)) for name, each in parameters.items()])
    with tempfile.TemporaryDirectory() as folder:
        for name, content in report.files.items():
            Path(folder, name).write_bytes(content)
        Path(folder, "model").mkdir()
        report.save_model(Path(folder, "model"))
        client.log_artifacts(run_id, folder)
