"""One MLflow run for each task and model, with a child for each of several seeds."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plancast.runtime.mlflow_model import Tested, log_tested
from plancast.runtime.mlflow_store import Tracker
from plancast.runtime.stored import Stored

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class Report:
    task: str
    vectorizer: str
    parameters: dict[str, Any]  # beside those upstream in the pipeline, or in their place
    metrics: dict[str, float]
    history: Sequence[Any]
    files: dict[str, bytes]
    model: Tested | Callable[[Path], None]  # or a function that makes a folder of its files
    title: str = ""
    description: str = ""
    seconds: float = 0  # of work that was done before the run could be logged
    children: Sequence[Report] = ()


class TrackedRun(Stored):
    """Saving a Report logs it, with the parameters and versions upstream, and keeps a summary."""

    def __init__(self, store: dict[str, str], **storage: Any) -> None:
        super().__init__(dataset={"type": "json.JSONDataset"}, preview="json", **storage)
        self.tracker = Tracker(store["path"])

    def write(self, data: Report, path: Path) -> None:
        name = self.parameters["workload.name"]
        split = data.parameters.get("split") or self.parameters.get("split.by", "none")
        about = {"task": data.task, "vectorizer": data.vectorizer, "workload": name, "split": split}
        # Without task and model, the names are the same in all runs, and line up in Compare.
        versions = {
            f"version.{dataset.rpartition('/')[2]}": source.version
            for dataset, source in self.made_from().items()
            if not dataset.endswith(("_plot", "/scores"))
        }
        with self.tracker.opened() as (client, number):
            run = self._log(client, number, data, about | self.parameters | versions, {})
        super().write(dict(about, experiment_id=number, run_id=run, metrics=data.metrics), path)

    def _log(self, client: MlflowClient, number: str, report: Report, given: Any, tags: Any) -> str:
        from mlflow.entities import Metric, Param

        now = int(1000 * time.time())
        parameters = {key: str(value) for key, value in (given | report.parameters).items()}
        tags = tags | {"mlflow.source.name": "plancast", "mlflow.note.content": report.description}
        name = report.title or f"{report.task} {report.vectorizer}, {given['workload']}"
        run = client.create_run(number, now - int(1000 * report.seconds), tags, name).info
        client.set_terminated(run.run_id, "KILLED")  # until it is whole: a kill cannot say so
        try:
            link = {}
            with tempfile.TemporaryDirectory() as folder:
                for file, content in report.files.items():
                    Path(folder, file).write_bytes(content)
                if isinstance(report.model, Tested):
                    link = log_tested(client, run, report.model, parameters, self)
                else:
                    report.model(Path(folder, "model"))
                client.log_artifacts(run.run_id, folder)
            for child in report.children:
                self._log(client, number, child, given, {"mlflow.parentRunId": run.run_id})
            # The Models tab shows these. A parent's are means, and so are not its model's.
            links = {} if report.children else {"exact_match": link, "rule_exact_match": link}
            metrics = [Metric(k, v, now, 0, **links.get(k, {})) for k, v in report.metrics.items()]
            for step, epoch in enumerate(report.history, 1):
                metrics += [Metric(f"epoch_{key}", each, now, step) for key, each in epoch.items()]
            values = [Param(*each) for each in parameters.items()]
            # Last, so that a run that was cut short has no scores; and a failure must be seen.
            client.log_batch(run.run_id, metrics, values, synchronous=True)
        except Exception:
            with suppress(Exception):
                client.set_terminated(run.run_id, "FAILED")
            raise
        client.set_terminated(run.run_id, "FINISHED")
        return run.run_id
