"""Apply stored advice to the queries of a SQLAlchemy engine."""

from pathlib import Path
from typing import Any

from sqlalchemy import event
from sqlalchemy.util import await_only

from plancast.errors import PlancastError
from plancast.postgres.advisor import Advisor
from plancast.postgres.executions import execution_of, finished


def advise(engine: Any, path: Path | str) -> Advisor:
    """Advise an `Engine` or an `AsyncEngine` from now on."""
    engine = getattr(engine, "sync_engine", engine)
    dialect = engine.dialect
    if dialect.driver not in ("psycopg2", "psycopg"):
        raise PlancastError(
            f"Advisor does not work with {dialect.name}+{dialect.driver}. Begin the engine's URL"
            " with postgresql+psycopg://, which is async too, or with postgresql+psycopg2://."
        )
    advisor = Advisor(path)

    def do_execute(cursor: Any, sql: str, parameters: Any, _context: Any = None) -> bool:
        """Unless this returns True, SQLAlchemy runs the statement as written."""
        own = cursor._cursor if dialect.is_async else cursor
        execution = execution_of(own, sql, parameters, cursor.execute)
        execution.wait = await_only
        return finished(advisor.attempt(execution))

    event.listen(engine, "do_execute", do_execute)
    event.listen(engine, "do_execute_no_params", lambda own, sql, _: do_execute(own, sql, None))
    return advisor
