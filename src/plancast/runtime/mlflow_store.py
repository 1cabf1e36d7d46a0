"""The MLflow store: where it is, how it is first made, and how it fails."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
URI_VARIABLE = "MLFLOW_TRACKING_URI"


class Tracker:
    """The store that MLFLOW_TRACKING_URI names, or else a SQLite file."""

    def __init__(self, path: str) -> None:
        self.path, self.override = Path(path), os.environ.get(URI_VARIABLE)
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
                if engine.name == "sqlite" and engine.url.database:
                    _create_whole(Path(engine.url.database))
                engine.connect().close()  # MLflow would try to connect for 100 seconds.
            with patch.dict(os.environ, variables | dict(os.environ)):
                client = MlflowClient(self.uri)
                yield client, self._experiment_id(client)
        except Exception as error:  # MLflow lets each driver's own errors through.
            remedy = "Check that it is running" if self.is_served else "Check it and its free space"
            message = f"Cannot record runs in MLflow at {self.uri}: {_reason(error)}\n{remedy}"
            raise PlancastError(
                f"{masked(message, self.uri)}, or change {URI_VARIABLE}. "
                "What was finished is kept: run the same command to record it."
            ) from None

    def _experiment_id(self, client: MlflowClient) -> str:
        from mlflow.exceptions import MlflowException

        here = None if self.is_served else self.path.with_name("mlruns").as_uri()
        if found := client.get_experiment_by_name(EXPERIMENT):
            number, old = found.experiment_id, found.artifact_location
            if found.lifecycle_stage == "deleted":
                raise LookupError(f"restore its experiment: mlflow experiments restore -x {number}")
            if self.override or old == here or not old.endswith("/mlruns"):
                return number
            # The folder was moved or copied, and MLflow would go on writing files to the old one.
            client.rename_experiment(number, f"{EXPERIMENT} {number}, with files at {old}")
        with suppress(MlflowException):  # Another process may have been first.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(EXPERIMENT, here, kind)
        return client.get_experiment_by_name(EXPERIMENT).experiment_id


def _create_whole(path: Path) -> None:
    """MLflow builds its tables in many steps, and cannot go on from one that was cut off."""
    from mlflow import MlflowClient

    if not path.exists():
        with drafting(path.parent) as folder:
            if not path.exists():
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
