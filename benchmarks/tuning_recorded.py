"""What tuning `app` from its server's pg_stat_statements saves, beside tuning it from its file.

The application runs each statement once, for the server to record it. Both kinds of advice are
then timed afresh through `Advisor`, on the statements with their true values.
"""

import json
from contextlib import ExitStack

from afresh import ONCE_ABOVE_MS, Method, afresh, digests, pairs_of, print_figures, run
from harness import Setup, print_header, print_row, timed
from normalized_text import RECORDING, record_anew, statements_of
from tuning import BUDGET, load, tuned

from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only, writable

FROM_DSN, FROM_FILE = "from the DSN", "from the file"


def record(dsn: str, queries: list[str]) -> dict:
    """Returns the slow runs, for `afresh`."""
    with writable(dsn) as connection:
        connection.autocommit = True
        record_anew(connection.cursor())
    with read_only(dsn) as connection:
        runs = {sql: run(connection, sql, None) for sql in queries}
    return {sql: (ms, digests(rows)) for sql, (ms, rows) in runs.items() if ms > ONCE_ABOVE_MS}


def report(measured: list[dict], methods: list[str]) -> None:
    print_figures(measured, methods)
    saved = {name: sum(old - new for old, new in pairs_of(measured, name)) for name in methods}
    if FROM_FILE in saved:
        print(
            f"The DSN alone saves {saved[FROM_DSN] / saved[FROM_FILE]:.0%} of what the file does.\n"
        )
    print_header("query", "default, ms", *methods)
    for number, each in enumerate(measured, start=1):
        times = (each["ms"].get(name) for name in ("default", *methods))
        print_row(number, *("" if ms is None else f"{ms:,.1f}" for ms in times))


def measure(setup: Setup) -> None:
    """--dsn may name a copy of `app` that can be given the extension."""
    work, budget, queries = setup.work, BUDGET / setup.shrink, statements_of(setup, "app")
    with ExitStack() as stack:
        dsn = setup.dsn or load(setup, stack.enter_context(private_cluster(RECORDING)), "app")
        (slow := work / "slow.json").write_text(json.dumps(record(dsn, queries)))
        timed(work, "plancast", "tune", "--dsn", dsn, "--budget", f"{budget}s", "--out", "recorded")
        from_file = tuned(work, "file", dsn, setup.data("app") / "queries.sql", budget)
        methods = {FROM_DSN: Method(work / "recorded"), FROM_FILE: Method(from_file)}
        measured = afresh(dsn, queries, methods, slow)
    print(f"{len(queries)} queries, {budget:.0f} s for each run.\n")
    report(measured, list(methods))
