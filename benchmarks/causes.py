"""Whether the report blames what a fresh EXPLAIN ANALYZE does.

The fresh reading shares no code with the report, and finds JIT's time in another way: it times the
steps with JIT off, and takes the compiler's total from a run with it on.
"""

from collections import Counter
from contextlib import contextmanager
from statistics import median

from harness import Setup, print_header, print_row, timed
from markupsafe import escape
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import make_dsn
from tuning import workload

from plancast.advice.stored import read_entries
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only
from plancast.postgres.load import load_tables
from plancast.tuning.outcomes import Outcome
from plancast.tuning.report.page import Row
from plancast.workloads.lahman import APPLICATION, lahman_tables

BUDGETS = {"app": 300, "demo": 60}  # seconds
LIMIT_MS, ROUNDS, ROUNDS_MS = 60_000, 3, 1500
# Nine tables on one key, and no row to join.
TABLES = "batting fielding pitching salaries appearances managers halloffame allstarfull"
PLANNING_BOUND = (
    "SELECT count(*) FROM people p"
    + "".join(f", {table}" for table in TABLES.split())
    + " WHERE p.birthyear = 1700"
    + "".join(f" AND {table}.playerid = p.playerid" for table in TABLES.split())
)


@contextmanager
def database(setup: Setup, name: str):
    """Yields a DSN and a file of queries."""
    if name == "app":
        with workload(setup, name) as found:
            yield found.dsn, found.path
        return
    (path := setup.work / "queries.sql").write_text(f"{APPLICATION.read_text()}\n{PLANNING_BOUND};")
    with private_cluster() as server:
        ((schema,),) = load_tables(server, lahman_tables()).values()
        yield make_dsn(server, options=f"-csearch_path={schema}"), path


def nodes_of(node: dict) -> list[dict]:
    return [node, *(each for child in node.get("Plans", ()) for each in nodes_of(child))]


def step_of(node: dict, nodes: list[dict]) -> str:
    """Scans of one table count together, and any other node by its place among its type."""
    if source := node.get("Relation Name") or node.get("CTE Name"):
        return f"{node['Node Type']} on {source}"
    alike = [id(each) for each in nodes if each["Node Type"] == node["Node Type"]]
    return f"{node['Node Type']} {alike.index(id(node)) + 1}"


def own_times(root: dict) -> Counter:
    """Each step's time less that of its children. A CTE's is taken from its slowest reader."""
    nodes, own, ctes = nodes_of(root), {}, {}

    def visit(node: dict, processes: float) -> float:
        whole = node["Actual Total Time"] * node["Actual Loops"] / processes
        own[id(node)] = whole
        for child in node.get("Plans", ()):
            is_team = "Workers Launched" in node and child["Parent Relationship"] == "Outer"
            ms = visit(child, node["Workers Launched"] + 1 if is_team else processes)
            if child.get("Subplan Name", "").startswith("CTE "):
                ctes[child["Subplan Name"][4:]] = ms
            else:
                own[id(node)] -= ms
        return whole

    visit(root, 1)
    for name, ms in ctes.items():
        readers = [id(each) for each in nodes if each.get("CTE Name") == name]
        own[max(readers, key=own.get)] -= ms
    times = Counter()
    for node in nodes:
        times[step_of(node, nodes)] += own[id(node)]
    return times


def fresh_reading(connection, sql: str) -> dict[str, float] | None:
    """The median time of planning, JIT and each step. None if the query does not finish."""

    def explain(options: str, jit: str) -> dict:
        try:
            cursor = connection.cursor()
            cursor.execute(f"SET LOCAL statement_timeout = {LIMIT_MS}; SET LOCAL jit = {jit}")
            cursor.execute(f"EXPLAIN ({options}FORMAT JSON) {sql}")
            return cursor.fetchone()[0][0]
        finally:
            connection.rollback()

    rounds, spent = [], 0
    try:
        while len(rounds) < ROUNDS and spent < ROUNDS_MS:
            plain = explain("ANALYZE, ", "off")
            rounds.append(own_times(plain["Plan"]))
            rounds[-1]["planning"] = plain["Planning Time"]
            spent += plain["Execution Time"]
        reading = {step: median(each[step] for each in rounds) for step in rounds[0]}
        if "JIT" in explain("", "DEFAULT"):
            compiled = explain("ANALYZE, ", "DEFAULT")
            workers = max(node.get("Workers Launched", 0) for node in nodes_of(compiled["Plan"]))
            reading["JIT"] = compiled["JIT"]["Timing"]["Total"] / (workers + 1)
    except QueryCanceled:
        return None
    return reading


def blamed_steps(row: Row) -> list[set[str]]:
    """What the sentence names first, and second. Of an estimated plan it may name a subquery."""
    if not row.cause:
        return [set(), set()]
    nodes = [node.fields for node in row.default.nodes]
    first, second = ({step_of(node.fields, nodes) for node in each} for each in row.cause[2:])
    return [first or {row.cause.kind}, second]


def measure(setup: Setup, name: str) -> None:
    out, budget, judged = setup.work / "advice", BUDGETS[name] / setup.shrink, []
    with database(setup, name) as (dsn, path):
        options = "--dsn", dsn, "--queries", path, "--out", out, "--budget", budget
        timed(setup.work, "plancast", "tune", *options)
        page = (out / "report.html").read_text()
        print_header(
            "query", "plan", "named first", "second", "the fresh run's largest", "its share"
        )
        with read_only(dsn) as connection:
            for number, entry in enumerate(read_entries(out), start=1):
                # The report of a default that was cut off names its time, which is not stored.
                row = Row(number, Outcome(entry, cut_off_ms=None if entry.default_ms else 1), None)
                if row.cause:
                    assert escape(row.cause.sentence.rpartition(": ")[2]) in page
                if not (reading := fresh_reading(connection, entry.query)):
                    print_row(number, f"not done in {LIMIT_MS / 1000:.0f} s", "", "", "", "")
                    continue
                top, (first, second) = max(reading, key=reading.get), blamed_steps(row)
                evidence = row.default.evidence if row.cause else "none"
                judged.append((evidence, top, top in first | second, top in first))
                named = (", ".join(sorted(each)) for each in (first, second))
                print_row(
                    number, evidence, *named, top, f"{reading[top] / sum(reading.values()):.0%}"
                )
    print(f"\n{budget:.0f} s of tuning.\n")
    print_header("queries", "count", "name the largest", "name it first")
    groups = {"all": judged, "planning-bound": [each for each in judged if each[1] == "planning"]}
    for evidence in ("timed", "counted", "estimated", "none"):
        groups[f"plan: {evidence}"] = [each for each in judged if each[0] == evidence]
    for title, own in groups.items():
        if own:
            print_row(title, len(own), *(sum(each[i] for each in own) for i in (2, 3)))
