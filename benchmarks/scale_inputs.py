"""Made-up inputs of any size: a schema with rows, and a server's log."""

import csv
import json
from itertools import count
from random import Random

_TABLE = """
CREATE TABLE {name} (
    id int PRIMARY KEY, {first}_id int {first_key}, {second}_id int {second_key},
    title text, status text, amount numeric, created date
);
INSERT INTO {name}
SELECT n, 1 + n * 7 % 100, 1 + n * 13 % 100, md5(n::text), 'state ' || n % 5, n * 1.5,
       date '2020-01-01' + n
FROM generate_series(1, {rows}) n;
CREATE INDEX ON {name} ({first}_id);
ANALYZE {name}
"""
# The planner takes equal columns for independent, expects single rows, and nests loops.
MISLEADING = """
CREATE TABLE a AS SELECT n % 500 AS k, n % 20 AS x, n % 20 AS y, n % 20 AS z
    FROM generate_series(1, 4000) n;
CREATE TABLE b AS SELECT n AS id, n % 500 AS k, n / 150 AS p, n / 150 AS q, n / 150 AS r
    FROM generate_series(1, 3000) n;
CREATE TABLE c AS SELECT generate_series(1, 3000) AS id;
ANALYZE a, b, c
"""
MISPLANNED = (
    "SELECT count(*) AS total{} FROM a, b, c WHERE a.k = b.k AND b.id = c.id"
    " AND p = 1 AND q = 1 AND r = 1 AND x = 1 AND y = 1 AND z = 1"
)
_SELECTS = (
    "SELECT o.id, o.total, c.name FROM orders o JOIN customers c ON c.id = o.customer_id"
    " WHERE c.id = {} AND o.status <> 'cancelled' ORDER BY o.created DESC LIMIT 20",
    "SELECT count(*) FROM events WHERE account_id = {} AND kind IN ('login', 'logout')",
    "SELECT p.title, sum(l.quantity)\n  FROM lines l, products p, orders o\n"
    " WHERE p.id = l.product_id AND o.id = l.order_id AND o.shop_id = {}\n GROUP BY p.title",
    'SELECT "users"."id", "users"."email" FROM "users" WHERE "users"."token" = \'t-{}\' LIMIT 1',
)
_WRITE = "UPDATE sessions SET seen = now() WHERE id = {}"


def create_tables(cursor, tables):
    """Each has 7 columns and refers to two earlier ones. Every other one declares its keys."""
    rng = Random(0)
    for name in ("tenant", "country"):
        cursor.execute(f"CREATE TABLE {name} AS SELECT generate_series(1, 100) AS id")
        cursor.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id); ANALYZE {name}")
    names = ["tenant", "country"]
    while len(names) < tables:
        name, (first, second) = f"entity{len(names)}", rng.sample(names, 2)
        keys = [f"REFERENCES {each}" * (len(names) % 2) for each in (first, second)]
        parts = {"first": first, "second": second, "first_key": keys[0], "second_key": keys[1]}
        cursor.execute(_TABLE.format(name=name, rows=rng.choice((100, 200, 400)), **parts))
        names.append(name)


def write_log(path, size, distinct):
    """A csvlog or jsonlog, by the path's suffix. One entry in five is a write.

    The queries repeat after `distinct` entries; with None, they never do.
    """
    with path.open("w", newline="") as file:
        write = _json_writer(file) if path.suffix == ".json" else _csv_writer(file)
        for number in count():
            if not number % 1000 and file.tell() >= size:
                return
            value = number % distinct if distinct else number
            text = _SELECTS[value % len(_SELECTS)] if number % 5 else _WRITE
            message = f"duration: {number % 97}.125 ms  statement: {text.format(value)}"
            write(f"6593a1c0.{number % 50:x}", number, message)


def _csv_writer(file):
    rows = csv.writer(file, lineterminator="\n")

    def write(session, number, message):
        start = ("2024-01-02 10:00:00.000 UTC", "app", "shop", 4242, "10.0.0.7:50412", session)
        state = (number, "SELECT", "2024-01-02 09:00:00 UTC", "3/0", 0, "LOG", "00000", message)
        rows.writerow((*start, *state, *[""] * 8, "storefront", "client backend", "", 0))

    return write


def _json_writer(file):
    fixed = (
        '{"timestamp":"2024-01-02 10:00:00.000 UTC","user":"app","dbname":"shop","pid":4242,'
        '"remote_host":"10.0.0.7","remote_port":50412,"ps":"SELECT","vxid":"3/0","txid":0,'
        '"session_start":"2024-01-02 09:00:00 UTC","error_severity":"LOG","query_id":0,'
        '"application_name":"storefront","backend_type":"client backend"'
    )

    def write(session, number, message):
        own = f'"session_id":"{session}","line_num":{number},"message":{json.dumps(message)}'
        file.write(f"{fixed},{own}}}\n")

    return write
