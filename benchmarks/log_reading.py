"""The time and memory that a gzipped stderr log of 1 GB takes, through Kedro."""

import gzip
import json
from itertools import accumulate
from random import Random

import click
import pandas as pd
from harness import kedro_run, new_project, print_header, print_row, stored

SIZE = 10**9
MOST_SECONDS, MOST_GIGABYTES = 60, 1.0

_SESSIONS = 200
_TABLES = 40  # Each statement comes in so many spellings, the first far more often than the last.
_COLUMNS = ", ".join(f'"t"."{name}"' for name in ("id", "owner_id", "title", "state", "created_at"))
# With its share of the executions. Those with `$1` come by the extended protocol.
_STATEMENTS = {
    f'SELECT {_COLUMNS} FROM "{{table}}" "t" WHERE "t"."id" = $1 LIMIT $2': 20,
    "SELECT o.id, o.total, c.name FROM {table} o JOIN customers c ON c.id = o.customer_id"
    " WHERE c.id = $1 AND o.status <> 'cancelled' ORDER BY o.created DESC LIMIT $2": 10,
    f'SELECT {_COLUMNS} FROM "{{table}}" "t" WHERE "t"."owner_id" IN ({{ids}})'
    " /*action='index',controller='{table}',traceparent='00-{token}-01'*/": 15,
    "SELECT p.title, sum(l.quantity)\n\t  FROM {table} l\n\t  JOIN goods p ON p.id = l.product_id"
    "\n\t WHERE l.shop_id = {id} AND l.day >= '2026-{month:02}-01'\n\t GROUP BY p.title": 10,
    "SELECT id, email FROM {table} WHERE token = '{token}' LIMIT 1": 15,
    "UPDATE {table} SET seen = now(), hits = hits + $2 WHERE id = $1": 5,
    "UPDATE {table} SET note = 'it''s {token}' WHERE id = {id}": 3,
    "INSERT INTO {table} (owner_id, token) VALUES ({id}, '{token}') RETURNING id": 7,
    "BEGIN": 7,
    "COMMIT": 7,
    "SET search_path = tenant{month}, public": 0.1,
}


def measure(setup):
    project = new_project(setup.work / "project")
    executions, reads, ms = write_log(project / "pg.log.gz", SIZE // setup.shrink)
    options = ("--env=source", "--nodes=ingestion.read_files")
    cost = kedro_run(project, "ingestion", ["workload.path=pg.log.gz"], *options)
    queries = pd.read_parquet(stored(project, "given_queries.parquet"))
    dropped = json.loads(stored(project, "dropped_statements.json").read_text())
    kept = queries[queries["write"].isna()]
    print_header(
        "log", "executions", "SELECTs counted", "their time", "rows kept", "time", "memory"
    )
    print_row(
        *(f"{SIZE // setup.shrink // 10**6:,} MB", f"{executions:,}"),
        *(f"{kept['weight'].sum() / reads:.2%}", f"{kept['total_ms'].sum() / ms:.2%}"),
        *(f"{len(queries):,}", f"{cost.seconds:.1f} s", f"{cost.gigabytes:.2f} GB"),
    )
    print(f"\nLeft out: {dropped}")
    if cost.seconds > MOST_SECONDS or cost.gigabytes > MOST_GIGABYTES:
        raise click.ClickException(f"It is over {MOST_SECONDS} s or {MOST_GIGABYTES} GB.")


def write_log(path, size):
    """As log_min_duration_statement = 0 gives it. Returns the executions, the reads, their time."""
    rng, shares = Random(0), [*accumulate(_STATEMENTS.values())]
    executions = reads = read_ms = 0
    with gzip.open(path, "wb", compresslevel=1) as file:
        while file.tell() < size:
            entries = []
            for statement in rng.choices([*_STATEMENTS], cum_weights=shares, k=1000):
                executions += 1
                ms = round(rng.lognormvariate(0, 1.5), 3)
                entries.append(_entry(rng, executions, statement, ms))
                if statement.startswith("SELECT"):
                    reads, read_ms = reads + 1, read_ms + ms
            file.write("".join(entries).encode())
    return executions, reads, read_ms


def _entry(rng, number, statement, ms):
    seconds, pid = number // 1000, 4000 + int(rng.random() * _SESSIONS)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{number % 1000:03}"
    prefix, key = f"2026-03-01 {clock} UTC [{pid}] app@shop ", int(rng.random() ** 3 * 10**7)
    count = rng.randint(1, 20) if "{ids}" in statement else 0
    text = statement.format(
        table=f"entity_{int(rng.random() ** 3 * _TABLES)}s",
        ids=", ".join(str(rng.getrandbits(20)) for _ in range(count)),
        token=f"{rng.getrandbits(128):032x}",
        month=1 + pid % 12,
        id=key,
    )
    if "$1" not in text:
        return f"{prefix}LOG:  duration: {ms:.3f} ms  statement: {text}\n"
    values = f"{prefix}DETAIL:  parameters: $1 = '{key}', $2 = '{1 + key % 3 * 20}'\n"
    return (
        f"{prefix}LOG:  duration: 0.081 ms  parse <unnamed>: {text}\n"
        f"{prefix}LOG:  duration: 0.127 ms  bind <unnamed>: {text}\n{values}"
        f"{prefix}LOG:  duration: {ms:.3f} ms  execute <unnamed>: {text}\n{values}"
    )
