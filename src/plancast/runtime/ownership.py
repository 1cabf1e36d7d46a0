"""Keep a run out of an mlflow.db that is someone else's."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from plancast.runtime.mlflow_store import EXPERIMENT
from plancast.runtime.project import refuse_blocked


def refuse_foreign_store(path: Path, in_project: bool) -> None:
    """In a project any MLflow store will do. Elsewhere it must be plancast's, or have no runs."""
    from plancast.folders import refuse_foreign, refuse_foreign_draft

    def is_ours(store: Path) -> bool:
        # A killed run leaves a journal, which a connection that only reads could not roll back.
        uri = f"{store.as_uri()}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
            used = database.execute("SELECT run_uuid FROM runs LIMIT 1").fetchall()
            ours = database.execute(
                "SELECT 1 FROM experiments WHERE name LIKE ?", [f"{EXPERIMENT}%"]
            )
            return in_project or not used or bool(ours.fetchall())
        return False

    refuse_blocked(path.with_name("mlruns"))
    refuse_foreign([path.resolve() if path.exists() else path], is_ours)
    if not path.exists():
        refuse_foreign_draft(path.parent)
