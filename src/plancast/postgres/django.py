"""Apply stored advice to the queries of a Django project."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections
from django.db.backends.signals import connection_created

from plancast.postgres.advisor import Advisor
from plancast.postgres.executions import execution_of, finished


def advise(path: Path | str, using: Collection[str] | None = None) -> Advisor:
    """Advise each PostgreSQL database, or those whose aliases are in `using`, from now on."""
    advisor, aliases = Advisor(path), [using] if isinstance(using, str) else using

    def wrapper(
        execute: Callable[..., Any], sql: Any, parameters: Any, many: bool, context: dict[str, Any]
    ) -> Any:
        connection = context["connection"]
        if not many and not connection.needs_rollback:

            def run(text: Any, values: Any) -> Any:
                return execute(text, values, many, context)

            with connection.wrap_database_errors:
                execution = execution_of(context["cursor"].cursor, sql, parameters, run)
                if finished(advisor.attempt(execution)):
                    return execution.result
        return execute(sql, parameters, many, context)

    def attach(connection: Any, **_: Any) -> None:
        is_meant = connection.vendor == "postgresql" and (
            not aliases or connection.alias in aliases
        )
        if is_meant and wrapper not in connection.execute_wrappers:
            # Not last, since Django's `execute_wrapper` blocks remove whichever is last.
            connection.execute_wrappers.insert(0, wrapper)

    connection_created.connect(attach, weak=False)
    for each in connections.all(initialized_only=True) if settings.configured else ():
        attach(each)
    return advisor
