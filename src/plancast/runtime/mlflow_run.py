"""One MLflow run for each task and vectorizer."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plancast.runtime.mlflow_store import Tracker
from plancast.runtime.stored import Stored

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import DatasetInput


@dataclass(frozen=True)
class Report:
    task: str
    vectorizer: str
    parameters: dict[str, Any]  # beyond those upstream in the pipeline
    metrics: dict[str, float]
    history: list[dict[str, float]]
    files: dict[str, bytes]
    save_model: Callable[[Path], None]


class TrackedRun(Stored):
    """Saving a Report logs it, with the parameters and versions upstream, and keeps a summary."""

    def __init__(self, store: dict[str, str], **storage: Any) -> None:
        super().__init__(dataset={"type": "json.JSONDataset"}, preview="json", **storage)
        self.tracker = Tracker(store["path"])

    def write(self, data: Report, path: Path) -> None:
        identity = {
            "task": data.task,
            "vectorizer": data.vectorizer,
            "workload": self.parameters["workload.name"],
            "split": self.parameters.get("split.by", "none"),
        }
        # Without task and vectorizer, the names are the same in all runs, and line up in Compare.
        versions = {
            f"version.{name.rpartition('/')[2]}": source.version
            for name, source in self.made_from().items()
            if not name.endswith(("_plot", "/scores"))
        }
        parameters = identity | data.parameters | self.parameters | versions
        with tempfile.TemporaryDirectory() as artifacts:
            _write_artifacts(data, Path(artifacts))
            with self.tracker.run(f"{data.task} {data.vectorizer}") as (client, run):
                client.log_artifacts(run.run_id, artifacts)
                if "splits" in self.made_from():
                    client.log_inputs(run.run_id, [self._test_set(identity)])
                # Last, so that a run that was cut short has no scores to compare.
                _log_values(client, run.run_id, parameters, data)
        ids = {"experiment_id": run.experiment_id, "run_id": run.run_id}
        super().write(identity | ids | {"metrics": data.metrics}, path)

    def _test_set(self, identity: dict[str, str]) -> DatasetInput:
        """Runs with the same digest were tested on the same queries."""
        from mlflow.entities import Dataset, DatasetInput

        name = f"{identity['workload']}, {identity['split']}"
        digest = self.made_from()["splits"].fingerprint[:8]
        return DatasetInput(Dataset(name, digest, source_type="code", source='{"tags": {}}'))


def _write_artifacts(report: Report, folder: Path) -> None:
    for name, content in report.files.items():
        (folder / name).write_bytes(content)
    (folder / "model").mkdir()
    report.save_model(folder / "model")


def _log_values(
    client: MlflowClient, run_id: str, parameters: dict[str, Any], report: Report
) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, 0) for name, value in report.metrics.items()]
    metrics += [
        Metric(f"epoch_{name}", value, now, epoch)
        for epoch, measured in enumerate(report.history, start=1)
        for name, value in measured.items()
    ]
    values = [Param(name, str(each)) for name, each in parameters.items()]
    # Under MLFLOW_ENABLE_ASYNC_LOGGING a failure would go unseen, and the run be FINISHED.
    client.log_batch(run_id, metrics, values, synchronous=True)
