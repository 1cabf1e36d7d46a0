"""Keep a run out of an mlflow.db that is someone else's."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from plancast.runtime.mlflow_store import EXPERIMENT
from plancast.runtime.project import refuse_blocked


def refuse_foreign_store(path: Path, in_project: bool) -> None:
    """In a project any MLflow store will do, since `mlflow ui` makes one. Elsewhere, only ours."""
    from plancast.folders import refuse_foreign

    def is_ours(store: Path) -> bool:
        # A killed run leaves a journal, which a connection that only reads could not roll back.
        uri = f"{store.as_uri()}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
            names = database.execute("SELECT name FROM experiments WHERE lifecycle_stage > ''")
            return in_project or (EXPERIMENT,) in names.fetchall()
        return False

    refuse_blocked(path.with_name("mlruns"))
    refuse_foreign([path.resolve() if path.exists() else path], is_ours)
