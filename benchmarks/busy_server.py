"""Whether `tune` exports a tenfold gain within 30 s while every core is busy."""

import os
import subprocess
import sys
from contextlib import ExitStack

from databases import create_database
from harness import Setup, print_header, print_row, timed

from plancast.advice.stored import read_entries
from plancast.postgres.cluster import private_cluster

RUNS = 20
SCHEMA = """
CREATE TABLE event AS
    SELECT n AS id, CASE WHEN n > 590000 THEN 1000 + n % 10 ELSE n % 10 END AS owner, n % 977 AS k,
           n % 100 AS x, n % 100 AS y, n % 100 AS z
    FROM generate_series(1, 600000) n;
ALTER TABLE event ADD PRIMARY KEY (id);
CREATE INDEX ON event (owner);
CREATE TABLE item AS
    SELECT n AS k, n % 10 AS p, n % 10 AS q, n % 10 AS r, n % 10 AS s
    FROM generate_series(1, 9000) n
"""
# A LIMIT that walks far, a loop over rows that were taken for few, and a join that never ends.
QUICK = "SELECT * FROM event WHERE owner = 1003 ORDER BY id LIMIT 20"
SLOW = (
    "SELECT max(id) FROM event e JOIN item i ON i.k = e.k"
    " WHERE x = 1 AND y = 1 AND z = 1 AND p = 1 AND q = 1 AND r = 1 AND s = 1"
)
ENDLESS = "SELECT a.id FROM event a JOIN event b ON a.k + b.k < 0"
WORKLOADS = ([QUICK], [SLOW], [QUICK, ENDLESS], [SLOW, ENDLESS])


def measure(setup: Setup) -> None:
    with private_cluster() as server, create_database(server, "busy") as (dsn, cursor):
        cursor.execute(SCHEMA)
        cursor.execute("VACUUM ANALYZE")
        print_header("run", "queries", "as written, ms", "advised, ms")
        exported = 0
        with ExitStack() as hogs:
            for _ in range(os.cpu_count()):
                hog = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                hogs.enter_context(hog)
                hogs.callback(hog.kill)
            for run in range(runs := RUNS // setup.shrink):
                queries, out = WORKLOADS[run % len(WORKLOADS)], setup.work / f"advice{run}"
                (file := setup.work / "queries.sql").write_text(";\n".join(queries))
                options = ("--dsn", dsn, "--queries", file, "--budget", "30s", "--out", out)
                timed(setup.work, "plancast", "tune", *options)
                first = read_entries(out)[0]
                exported += bool(first.advice)
                print_row(run + 1, len(queries), first.default_ms, first.advised_ms or first.note)
        print(f"\nExported in {exported} of {runs} runs.")
