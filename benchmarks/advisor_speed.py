"""What `Advisor` takes to install and to import, and adds to a statement over a local socket."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import msgspec
import psycopg
import psycopg2
from databases import create_database
from harness import Setup, print_header, print_row

from plancast.advice.assumptions import assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.stored import FILE, Entry
from plancast.postgres.advisor import Advisor
from plancast.postgres.cluster import private_cluster
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind

TABLES, COLUMNS, ROUNDS = 200, 15, 300
# None of these changes the work of planning, which would hide the difference.
SETTINGS = {"jit": "off", "cursor_tuple_fraction": "0.2", "plan_cache_mode": "force_custom_plan"}
CONDITIONS = {
    "in a transaction": (False, True),
    "under autocommit": (True, True),
    "while nothing commits": (False, False),
}

ROOT = Path(__file__).parents[1]
STARTS = 7
START = """
import sys, time, {0}
cursor = {0}.connect(sys.argv[1]).cursor()
started = time.perf_counter()
from plancast.postgres.advisor import Advisor
imported = time.perf_counter()
assert Advisor(sys.argv[2]).execute(cursor, sys.argv[3], [0])
print(imported - started, time.perf_counter() - imported)
"""


def statement(first: int, tables: int, value: str, key: str = "c1") -> str:
    """A join as an ORM spells it, with every column of its first table."""
    own = f'"t{first}"'
    columns = ", ".join(f'{own}."c{i}"' for i in range(COLUMNS))
    others = [f'"t{(first + i) % TABLES}"' for i in range(1, tables)]
    joins = "".join(f' INNER JOIN {each} ON ({each}."c0" = {own}."c2")' for each in others)
    return f'SELECT {columns} FROM {own}{joins} WHERE {own}."{key}" = {value} ORDER BY 1 LIMIT 21'


def own_ms(advisor: Advisor, cursor, sql: str, is_advised: bool, writer) -> float:
    """The median with `Advisor`, less the median without. The advice is the same text."""
    times = {advisor.execute: [], lambda cursor, *arguments: cursor.execute(*arguments): []}
    assert advisor.execute(cursor, sql, [0]) == is_advised
    for value in range(ROUNDS):
        for execute, own in times.items():
            if writer:
                writer.execute("SELECT pg_current_xact_id()")
            started = time.perf_counter()
            execute(cursor, sql, [value])
            own.append(1000 * (time.perf_counter() - started))
    with_advisor, without = map(median, times.values())
    return with_advisor - without


def footprint(work: Path, dsn: str, sql: str) -> None:
    """Install `advisor/` and one driver in a new environment, and apply advice from there."""
    print_header("Advisor alone", "MB on disk", "import, s", "load and first use, s")
    for driver, package in (("psycopg2", "psycopg2-binary"), ("psycopg", "psycopg[binary]")):
        python = work / driver / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / driver], check=True)
        install = ["pip", "install", "-q", "--compile-bytecode", "--python", python]
        subprocess.run(
            [sys.executable, "-m", "uv", *install, ROOT / "advisor", package], check=True
        )
        size = sum(each.lstat().st_blocks * 512 for each in (work / driver / "lib").rglob("*"))
        start = [python, "-I", "-c", START.format(driver), dsn, work, sql]
        times = [map(float, subprocess.check_output(start).split()) for _ in range(STARTS)]
        medians = (f"{median(each):.3f}" for each in zip(*times, strict=True))
        print_row(f"with {driver}", f"{size / 1e6:.1f}", *medians)


def measure(setup: Setup) -> None:
    with private_cluster() as server, create_database(server, "orm") as (dsn, cursor):
        columns = ", ".join(f"c{i} int" for i in range(1, COLUMNS))
        for i in range(TABLES):
            cursor.execute(f"CREATE TABLE t{i} (c0 int PRIMARY KEY, {columns})")
        cursor.execute("VACUUM ANALYZE")
        catalog, entries = read_catalog(dsn), []
        for i in range(TABLES):
            sql = statement(i, 1 + i % 8, "$1")
            assumes = assumptions_of(bind(sql, catalog))
            entries.append(Entry(sql, advice=Advice(sql, SETTINGS, ""), assumes=assumes))
        (setup.work / FILE).write_bytes(msgspec.json.Encoder().encode_lines(entries))
        advisor = Advisor(setup.work)
        cases = {
            **{f"advised, {n} tables": (statement(n - 1, n, "%s"), True) for n in (1, 3, 8)},
            "no advice: another filter": (statement(2, 3, "%s", "c3"), False),
            "no advice, with a tag": (statement(2, 3, "%s", "c3") + " /*route='a'*/", False),
            "no advice: an UPDATE": ("UPDATE t1 SET c1 = 1 WHERE c0 = %s", False),
        }
        for driver in (psycopg2, psycopg):
            print_header(f"own ms, {driver.__name__}", *CONDITIONS)
            for name, case in cases.items():
                figures = []
                for autocommit, is_written in CONDITIONS.values():
                    with closing(driver.connect(dsn)) as connection:
                        connection.autocommit = autocommit
                        ms = own_ms(advisor, connection.cursor(), *case, is_written and cursor)
                        figures.append(f"{ms:.3f}")
                print_row(name, *figures)
        footprint(setup.work, dsn, statement(0, 1, "%s"))
