"""The MLflow store: where it is, how it is first made, and how it fails."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch
from urllib.parse import quote
from uuid import uuid4

from plancast.errors import PlancastError
from plancast.folders import drafting
from plancast.runtime.passwords import masked

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "plancast"
_KIND = {"mlflow.experimentKind": "custom_model_development"}


class Tracker:
    """The store that MLFLOW_TRACKING_URI names, or else a SQLite file."""

    def __init__(self, path: str) -> None:
        self.path, self.override = Path(path), os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self.override or _sqlite_uri(self.path)
        self.is_served = self.uri.startswith(("http:", "https:"))

    def check(self) -> None:
        """Fails quickly if the store is on a server that does not answer."""
        if not self.uri.startswith("sqlite"):
            with self.opened(timeout=10, retries=0):
                pass

    @contextmanager
    def opened(self, timeout: int = 30, retries: int = 2) -> Iterator[tuple[MlflowClient, str]]:
        """A client and the experiment's id. MLflow's own patience lasts a quarter of an hour."""
        from mlflow import MlflowClient
        from mlflow.store.db.db_types import DATABASE_ENGINES
        from sqlalchemy import NullPool, create_engine

        limits = {"TIMEOUT": timeout, "MAX_RETRIES": retries}
        variables = {f"MLFLOW_HTTP_REQUEST_{name}": str(each) for name, each in limits.items()}
        try:
            if self.uri.startswith(tuple(DATABASE_ENGINES)):
                engine = create_engine(self.uri, poolclass=NullPool)
                if engine.name == "sqlite" and not Path(file := engine.url.database or "").exists():
                    _create_whole(Path(file))
                engine.connect().close()  # MLflow would try to connect for 100 seconds.
            with patch.dict(os.environ, variables | dict(os.environ)):
                client = MlflowClient(self.uri)
                yield client, self._experiment_id(client)
        except Exception as error:  # MLflow lets each driver's own errors through.
            cause = masked(f"{self.uri}: {_reason(error)}", self.uri)
            raise PlancastError(
                f"Cannot record runs in MLflow at {cause}\nCheck that it is up and has free space, "
                "or change MLFLOW_TRACKING_URI. The same command then records what was finished."
            ) from None

    def _experiment_id(self, client: MlflowClient) -> str:
        here = None if self.is_served else self.path.with_name("mlruns").as_uri()
        if found := client.get_experiment_by_name(EXPERIMENT):
            number, old = found.experiment_id, found.artifact_location
            if found.lifecycle_stage == "deleted":
                raise LookupError(f"restore its experiment: mlflow experiments restore -x {number}")
            if self.override or old == here or not fnmatch(old, "file:*/mlruns"):
                return number
            # The folder was moved or copied, and MLflow would go on writing files to the old one.
            client.rename_experiment(number, f"{EXPERIMENT} {number}, with files at {old}")
        try:
            return client.create_experiment(EXPERIMENT, here, _KIND)
        except Exception:
            if found := client.get_experiment_by_name(EXPERIMENT):  # Another process was first.
                return found.experiment_id
            raise


def _create_whole(path: Path) -> None:
    """MLflow builds its tables in many steps, and cannot go on from one that was cut off."""
    from mlflow import MlflowClient

    with drafting(path.parent) as folder:
        if not path.exists():  # Another process may have been first.
            # MLflow remembers each address that it has set up, so none is used twice.
            MlflowClient(_sqlite_uri(draft := folder / uuid4().hex)).search_experiments()
            draft.rename(path)


def _reason(error: BaseException) -> str:
    """The system's or the database's own words, which MLflow buries under other libraries'."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, TimeoutError):
            return "it does not answer"
        if isinstance(cause, OSError) and cause.strerror:
            return f"{cause.strerror}: {cause.filename}" if cause.filename else cause.strerror
        error = getattr(cause, "orig", None) or error
        cause = cause.__cause__ or cause.__context__
    return str(error).partition("\n")[0]


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + quote(str(path), safe=" +/")
