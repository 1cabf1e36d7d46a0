"""Index advice on `app` and `tpcds`: with the rewrites, alone, estimated, and beside rivals'.

Every set of indexes is really built, on a copy of its own, and all are timed in one run.
"""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean

from afresh import FLOOR_MS, SLOW_MS, Method, afresh, pairs_of, print_figures
from harness import Setup, print_header, print_row
from psycopg2.extensions import make_dsn
from tuning import tuned, workload

from plancast.postgres.connection import read_only, writable
from plancast.postgres.copies import identified
from plancast.postgres.programs import find_programs
from plancast.runtime.launch import source_parameters
from plancast.sql.names import quoted
from plancast.tuning.countdown import countdown
from plancast.tuning.export import export
from plancast.tuning.indexes.found import SCRIPT
from plancast.tuning.indexes.recommend import IndexAdvisor, seconds_for_indexes
from plancast.tuning.journal import FILE
from plancast.tuning.outcomes import Tuned
from plancast.tuning.run import ServerRun
from plancast.tuning.scheduler import Tuner
from plancast.tuning.targets import targets_of
from plancast.workloads.readers.workload import read_workload

BUDGET = 600  # seconds
SECONDS_UNDER_A_SIZE = {"app": 30, "tpcds": 70}  # Most of the times are in the journal by then.
PATIENCE_MS = 5000  # for indexes alone, ours and the rivals' alike
OURS, ALONE, ADVICE = "advice and indexes", "our indexes alone", "advice alone"
ESTIMATED, ESTIMATED_ALONE = "advice and estimated indexes", "estimated indexes alone"
_INDEXES = """
SELECT count(*), sum(pg_relation_size(indexrelid))::bigint
FROM pg_index JOIN pg_stat_user_indexes USING (indexrelid)
"""


def first_row(dsn: str, sql: str) -> tuple:
    with read_only(dsn) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()


@contextmanager
def copied(dsn: str, number: int):
    """Yields the DSN of a copy of the database, on the same server."""
    (source,) = first_row(dsn, "SELECT current_database()")
    name = f"{source}_plancast_copy_{number}"
    with writable(make_dsn(dsn, dbname="postgres")) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        strategy = " STRATEGY file_copy" * (connection.server_version >= 15_00_00)
        cursor.execute(f"CREATE DATABASE {quoted(name)} TEMPLATE {quoted(source)}{strategy}")
        try:
            yield make_dsn(dsn, dbname=name)
        finally:
            cursor.execute(f"DROP DATABASE {quoted(name)} WITH (FORCE)")


def build(dsn: str, script: Path) -> tuple[int, int]:
    """Run a script as it stands. Returns the number and the bytes of the indexes that it made."""
    before = first_row(dsn, _INDEXES)
    command = [find_programs() / "psql", "-Xq", "-vON_ERROR_STOP=1", "-f", script, dsn]
    subprocess.run(command, check=True)
    count, size = first_row(dsn, _INDEXES)
    return count - before[0], size - before[1]


def chosen_again(first: Path, out: Path, dsn: str, queries: Path, seconds=None, **changes) -> Path:
    """Only the last part of a run, under other settings, from an earlier run's advice and times."""
    out.mkdir()
    shutil.copy(first / FILE, out)
    earlier = Tuned.load(max(first.glob("**/tuned.json")).parent)
    for each in earlier.outcomes:
        each.entry.with_indexes = None
    settings = source_parameters("").tune.model_copy(update={"out": str(out), **changes})
    server, statements = identified(dsn), read_workload(queries, "")[0]
    run = ServerRun(server, FILE, server.catalog, statements, settings, None, 0)
    outcomes = dict(zip(targets_of(statements), earlier.outcomes, strict=True))
    advisor = IndexAdvisor(dsn, run.search_path, settings, lambda _: None)
    with run.session() as session:
        every = Tuner(session, run.proposer(), settings).costliest([*outcomes])
        left_ms = countdown(seconds or seconds_for_indexes(settings))
        earlier.indexes = advisor.recommend(session, every, outcomes, left_ms)
    export(out, earlier, server.catalog)
    return out


def measure(setup: Setup, name: str) -> None:
    budget, methods, sizes = BUDGET / setup.shrink, {}, {}
    with workload(setup, name) as own, ExitStack() as copies:

        def with_indexes(label: str, script: Path) -> str:
            dsn = copies.enter_context(copied(own.dsn, len(sizes) + 1))
            sizes[label] = build(dsn, script)
            return dsn

        rivals = {rival: Path(file.replace("{}", name)) for rival, file in setup.rivals}
        with copied(own.dsn, 0) as sandbox:
            started = time.monotonic()
            ours = tuned(setup.work, name, sandbox, own.path, budget, "--sandbox")
            seconds = time.monotonic() - started
            dsn = with_indexes(ALONE, ours / SCRIPT)
            methods |= {OURS: Method(ours, dsn), ADVICE: Method(ours), ALONE: alone(dsn)}
            for rival, script in rivals.items():
                methods[rival] = alone(with_indexes(rival, script))
                limit = {"sandbox": True, "max_index_size": sizes[rival][1] // 1024}
                out, allowed = setup.work / f"as_{rival}", SECONDS_UNDER_A_SIZE[name]
                chosen_again(ours, out, sandbox, own.path, allowed, **limit)
                methods[sized(rival)] = alone(with_indexes(sized(rival), out / SCRIPT))
            if name == "app":
                out = chosen_again(ours, setup.work / "estimated", sandbox, own.path, budget=budget)
                dsn = with_indexes(ESTIMATED_ALONE, out / SCRIPT)
                methods |= {ESTIMATED: Method(out, dsn), ESTIMATED_ALONE: alone(dsn)}
        measured = afresh(own.dsn, own.queries, methods, own.slow_defaults)
    (setup.work / f"{name}_queries.json").write_text(json.dumps(measured, indent=1))
    print(f"{len(own.queries)} queries; --sandbox --budget {budget:.0f}s took {seconds:.0f} s.\n")
    print_figures(measured, list(methods))
    print_comparisons(measured, sizes, list(rivals))
    if ESTIMATED in methods:
        print_estimates(measured, json.loads((out / "indexes.json").read_text())["method"])


def alone(dsn: str) -> Method:
    return Method(None, dsn, PATIENCE_MS)


def sized(rival: str) -> str:
    return f"ours alone, within {rival}'s size"


def mean_of(measured: list[dict], method: str) -> float:
    pairs = pairs_of(measured, method)
    return geometric_mean([old / max(new, FLOOR_MS) for old, new in pairs if old >= SLOW_MS] or [1])


def total_of(measured: list[dict], method: str) -> float:
    return sum(new for _, new in pairs_of(measured, method))


def print_comparisons(measured: list[dict], sizes: dict, rivals: list[str]) -> None:
    print_header("", "indexes", "MB")
    for label, (count, size) in sizes.items():
        print_row(label, count, f"{size / 2**20:.1f}")
    print()
    for rival in rivals:
        together, within = (
            mean_of(measured, each) / mean_of(measured, rival) for each in (OURS, sized(rival))
        )
        print(
            f"Our mean gain is {together:.2f} times {rival}'s with advice, and {within:.2f} times"
            " from indexes alone within its size."
        )


def print_estimates(measured: list[dict], method: str) -> None:
    def share(before: str, estimated: str, built: str) -> str:
        start = total_of(measured, before)
        return (
            f"{(start - total_of(measured, estimated)) / (start - total_of(measured, built)):.0%}"
        )

    print(
        f"\nOf the time that the measured indexes save, those that the {method} estimated save"
        f" {share('default', ESTIMATED_ALONE, ALONE)} for the queries as written, and"
        f" {share(ADVICE, ESTIMATED, OURS)} beyond the advice."
    )
