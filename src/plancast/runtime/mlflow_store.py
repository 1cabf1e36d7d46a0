"""The MLflow store, and runs in it that claim nothing until they are whole."""

from __future__ import annotations

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from plancast.errors import PlancastError
from plancast.runtime.passwords import masked

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo
    from sqlalchemy import Connection

EXPERIMENT = "plancast"
URI_VARIABLE = "MLFLOW_TRACKING_URI"

# By its own defaults MLflow would wait a quarter of an hour for a silent server.
_CHECKING = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
_RECORDING = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "30", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}
_OURS = {"mlflow.source.name": "plancast"}
_ABANDONED_AFTER_SECONDS = 600


class Tracker:
    """The store that MLFLOW_TRACKING_URI names, or else a SQLite file."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.override = os.environ.get(URI_VARIABLE)

    @property
    def uri(self) -> str:
        return self.override or _sqlite_uri(self.path)

    @property
    def shown_uri(self) -> str:
        return masked(self.uri, self.uri)

    @property
    def is_served(self) -> bool:
        return self._scheme in ("http", "https")

    def check(self) -> None:
        """Fails quickly if the store is on a server that does not answer."""
        if self._scheme != "sqlite":
            with self._explained(), _variables(_CHECKING):
                self._open()

    @contextmanager
    def run(self, name: str) -> Iterator[tuple[MlflowClient, RunInfo]]:
        """A new run. It stands as KILLED until the block ends: a killed process cannot say so."""
        with self._explained(), _variables(_RECORDING):
            client, experiment_id = self._open()
            _end_abandoned_runs(client, experiment_id)
            run = client.create_run(experiment_id, tags=_OURS, run_name=name).info
            try:
                client.set_terminated(run.run_id, "KILLED")
                yield client, run
            except Exception:
                with suppress(Exception):
                    client.set_terminated(run.run_id, "FAILED")
                raise
            client.set_terminated(run.run_id, "FINISHED")

    @property
    def _scheme(self) -> str:
        return (self.override or "sqlite").partition(":")[0].partition("+")[0]

    @property
    def _artifacts(self) -> str:
        return self.path.with_name("mlruns").as_uri()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PlancastError:
            raise
        except Exception as error:  # MLflow lets each driver's own errors through.
            remedy = "Check that it is running" if self.is_served else "Check it and its free space"
            raise PlancastError(
                f"Cannot record runs in MLflow at {self.shown_uri}: "
                f"{masked(_reason(error), self.uri)}\n{remedy}, or change {URI_VARIABLE}. "
                "What was finished is kept: run the same command to record it."
            ) from None

    def _open(self) -> tuple[MlflowClient, str]:
        from mlflow import MlflowClient
        from mlflow.store.db.db_types import DATABASE_ENGINES
        from sqlalchemy import NullPool, create_engine

        if self._scheme in DATABASE_ENGINES:
            engine = create_engine(self.uri, poolclass=NullPool)
            if self._scheme == "sqlite" and engine.url.database:
                self._create_file(Path(engine.url.database))
            with engine.begin() as connection:  # MLflow would try to connect for 100 seconds.
                if not self.override:
                    _follow_move(connection, self._artifacts)
        client = MlflowClient(self.uri)
        return client, self._experiment_id(client)

    def _create_file(self, path: Path) -> None:
        """MLflow builds its tables in many steps, and cannot go on from one that was cut off."""
        from mlflow import MlflowClient

        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f"{path.name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # MLflow remembers each address that it has set up, so no draft's name is used twice.
            prefix = f"{path.name}.draft-"
            draft = path.with_name(prefix + uuid4().hex)
            try:
                if not path.exists():
                    self._experiment_id(MlflowClient(_sqlite_uri(draft)))
                    draft.rename(path)
            finally:
                for each in path.parent.iterdir():
                    if re.fullmatch(re.escape(prefix) + "[0-9a-f]{32}(-journal)?", each.name):
                        each.unlink()

    def _experiment_id(self, client: MlflowClient) -> str:
        from mlflow.exceptions import MlflowException

        if not (found := client.get_experiment_by_name(EXPERIMENT)):
            location = None if self.is_served else self._artifacts
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return client.create_experiment(EXPERIMENT, location, tags)
            except MlflowException:  # Another process may have been first.
                if not (found := client.get_experiment_by_name(EXPERIMENT)):
                    raise
        if found.lifecycle_stage == "deleted":
            raise PlancastError(
                f"The MLflow experiment `{EXPERIMENT}` was deleted. Bring it back with "
                f"`mlflow experiments restore -x {found.experiment_id}`, with {URI_VARIABLE} set "
                f"to {self.shown_uri}"
            )
        return found.experiment_id


def _follow_move(connection: Connection, location: str) -> None:
    """MLflow keeps absolute paths, and has no call to change them once their folder has moved."""
    from sqlalchemy import inspect

    execute = connection.exec_driver_sql
    if not inspect(connection).has_table("experiments"):
        return
    query = "SELECT experiment_id, artifact_location FROM experiments WHERE name = ?"
    for number, old in execute(query, (EXPERIMENT,)).all():
        # Any other place is one that the user chose.
        if old != location and old.startswith("file:") and old.endswith("/mlruns"):
            for table, column in (("runs", "artifact_uri"), ("experiments", "artifact_location")):
                change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                execute(f"{change} WHERE experiment_id = ?", (old, location, number))


def _end_abandoned_runs(client: MlflowClient, experiment_id: str) -> None:
    """Those of a process that died between creating its run and marking it."""
    before = int(1000 * (time.time() - _ABANDONED_AFTER_SECONDS))
    conditions = [f"tags.`{name}` = '{value}'" for name, value in _OURS.items()]
    conditions += ["attributes.status = 'RUNNING'", f"attributes.start_time < {before}"]
    for run in client.search_runs([experiment_id], " and ".join(conditions)):
        client.set_terminated(run.info.run_id, "KILLED", run.info.start_time)


@contextmanager
def _variables(defaults: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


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
    from sqlalchemy import URL

    # Whether a path is escaped depends on SQLAlchemy's version.
    return URL.create("sqlite", database=str(path)).render_as_string()
