"""A server's own plans, as the run-time model's inputs. Nothing is executed."""

from collections.abc import Iterator, Sequence

from plancast.plans.tree import read_plan
from plancast.postgres.connection import read_only, role_limits
from plancast.postgres.explain import explain
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.vectorizers.run_time import PlanFeatures, plan_features

_PLANNING_LIMIT_MS = 10_000


class ServerPlans:
    """It reads the catalog once, as it is now and not as the model knew it."""

    def __init__(self, dsn: str) -> None:
        self._dsn, self.catalog = dsn, read_catalog(dsn, None)

    def features(self, texts: Sequence[str]) -> Iterator[PlanFeatures | QueryError]:
        with read_only(self._dsn) as connection:
            limit_ms = min(_PLANNING_LIMIT_MS, role_limits(connection).statement_ms())
            # JIT changes no plan, but EXPLAIN would spend time preparing code.
            settings = {"statement_timeout": str(max(round(limit_ms), 1)), "jit": "off"}
            for sql in texts:
                try:
                    query = bind(sql, self.catalog)
                    plan = explain(connection, explainable(query), settings)
                    yield plan_features(read_plan(plan), query)
                except QueryError as error:
                    yield error
