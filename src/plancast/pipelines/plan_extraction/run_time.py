"""The run-time experiment's plans, with their times."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plancast.errors import PlancastError
from plancast.runtime.console import say, step
from plancast.runtime.reuse import reusable

if TYPE_CHECKING:
    import pandas as pd

    from plancast.runtime.parameters import MeasureSettings
    from plancast.runtime.servers import Servers
    from plancast.sql.catalog import Catalog
    from plancast.workloads.tables import Tables


@reusable("stored timings")
def time_queries(
    queries: pd.DataFrame,
    statistics: Catalog,
    tables: Tables,
    servers: Servers,
    workload: str,
    measure: MeasureSettings,
    seed: int,
) -> pd.DataFrame:
    """Run the queries against the clock, and then generated ones. No template is in two splits."""
    from plancast.tuning.measuring import measure_for_study, what_ran

    if workload == "cosql":
        raise PlancastError(
            "CoSQL's tables are too small to time. Take the Lahman demo, or --env source."
        )
    dsn = servers.copies(tables, workload, statistics)[0].dsn
    with step("Timing queries", " s") as progress:
        measured = measure_for_study(
            dsn, statistics, queries, measure.budget, seed, progress, measure.generated
        )
    say(what_ran(measured))
    return measured.timings
