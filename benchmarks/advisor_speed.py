"""What `Advisor` adds to a statement's time, over a local socket."""

import time
from statistics import median

import msgspec
from databases import create_database
from harness import Setup, print_header, print_row

from plancast.advice.assumptions import assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.stored import FILE, Entry
from plancast.postgres.advisor import Advisor
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind

TABLES, COLUMNS, ROUNDS = 200, 15, 1000
# None of these changes the work of planning, which would hide the difference.
SETTINGS = {"jit": "off", "cursor_tuple_fraction": "0.2", "plan_cache_mode": "force_custom_plan"}


def statement(first: int, tables: int, value: str, key: str = "c1") -> str:
    """A join as an ORM spells it, with every column of its first table."""
    own = f'"t{first}"'
    columns = ", ".join(f'{own}."c{i}"' for i in range(COLUMNS))
    others = [f'"t{(first + i) % TABLES}"' for i in range(1, tables)]
    joins = "".join(f' INNER JOIN {each} ON ({each}."c0" = {own}."c2")' for each in others)
    return f'SELECT {columns} FROM {own}{joins} WHERE {own}."{key}" = {value} ORDER BY 1 LIMIT 21'


def own_ms(advisor: Advisor, cursor, sql: str, is_advised: bool) -> float:
    """The median with `Advisor`, less the median without. The advice is the same text."""
    times = {advisor.execute: [], lambda cursor, *arguments: cursor.execute(*arguments): []}
    assert advisor.execute(cursor, sql, [0]) == is_advised
    for value in range(ROUNDS):
        for execute, own in times.items():
            started = time.perf_counter()
            execute(cursor, sql, [value])
            own.append(1000 * (time.perf_counter() - started))
    with_advisor, without = map(median, times.values())
    return with_advisor - without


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
        print_header("own ms", "in a transaction", "under autocommit")
        for name, case in cases.items():
            figures = []
            for autocommit in (False, True):
                with writable(dsn) as connection:
                    connection.autocommit = autocommit
                    figures.append(f"{own_ms(advisor, connection.cursor(), *case):.3f}")
            print_row(name, *figures)
