import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from plancast.pipelines.names import TASKS
from plancast.runtime.project import create_project

SMALL_QUERIES = {"count": 30, "max_tables": 3}
TINY = {
    "generator": {"count": 80, "max_tables": 3},
    "enrichment": {"seq2seq": SMALL_QUERIES, "stats": SMALL_QUERIES, "graph": SMALL_QUERIES},
    "glove": {"iterations": 2, "refinement_epochs": 1},
    "stats": {"epochs": 2, "width": 8, "trees": 2},
    "graph": {"max_epochs": 2},
    "measure": {"generated": 5},
    "tree_conv": {"steps": 15, "members": 2, "rounds": 0, "trees": 2},
    "seq2seq": {
        task: {"max_epochs": 2, "units": 8, "layers": 1, "beam_width": 1} for task in TASKS
    },
}


def run_program(folder, program, *arguments, fails=False, **variables):
    """Everything that the program prints."""
    inherited = {name: each for name, each in os.environ.items() if "MLFLOW" not in name}
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *map(str, arguments)],
        cwd=folder,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert bool(done.returncode) == fails, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout


@dataclass
class Project:
    folder: Path

    def run(self, *arguments, **options):
        return run_program(self.folder, "kedro", "run", *arguments, **options)

    @property
    def catalog(self):
        from kedro.io import DataCatalog

        from plancast.runtime.configuration import LayeredLoader

        loader = LayeredLoader(str(self.folder / "conf"))
        entries = loader["catalog"]
        for entry in entries.values():
            if "filepath" in entry:
                entry["filepath"] = str(self.folder / entry["filepath"])
        return DataCatalog.from_config(entries, loader["credentials"])

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(f"sqlite:///{self.folder}/mlflow.db")

    def tracked_runs(self):
        """The MLflow runs but for children, each with its artifacts' folder, by task and model."""
        client = self.mlflow
        runs = client.search_runs([client.get_experiment_by_name("plancast").experiment_id])
        return {
            (run.data.params["task"], run.data.params["vectorizer"]): (
                run,
                self.folder / "mlruns" / run.info.run_id / "artifacts",
            )
            for run in runs
            if "mlflow.parentRunId" not in run.data.tags
        }


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    def make(tiny=True):
        folder = tmp_path_factory.mktemp("project") / "odd [x] name"
        create_project(folder)
        if tiny:
            (folder / "conf/local/parameters.yml").write_text(yaml.safe_dump(TINY))
        return Project(folder)

    return make


@pytest.fixture(scope="session")
def logged_model():
    def load(folder, run_id, **options):
        import mlflow

        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        try:
            return mlflow.pyfunc.load_model(f"runs:/{run_id}/model", **options)
        finally:
            mlflow.set_tracking_uri(None)

    return load


@pytest.fixture(scope="session")
def program():
    return run_program
