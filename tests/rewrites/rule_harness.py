"""Run a query before and after a rewrite, on many small databases that are full of edge cases."""

from collections import Counter
from itertools import islice
from pathlib import Path
from random import Random

import psycopg2
from msgspec.structs import replace

from plancast.advice.safety import ordered_columns, why_unsafe
from plancast.postgres.statistics import read_catalog
from plancast.rewrites.rewrite import changes_by
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.tree import Call, Select
from plancast.sql.walk import substituted, walk
from plancast.tuning.candidate import Candidate
from tests.rewrites.random_queries import random_query

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
DATABASES = 12

# So few values that rows repeat, tie and match, and that a column with no foreign key has orphans.
_INTEGERS = range(5)
_VALUES = {
    **dict.fromkeys(("int2", "int4", "int8"), _INTEGERS),
    "text": ("", "a", "A", "b"),
    "numeric": (0, 1, 1.5, -2),
    "float8": (0, 0.5, 2),
    "bool": (False, True),
    "date": ("2020-02-29", "2020-03-01", "2020-12-31"),
    "timestamptz": ("2020-02-29 23:59:59.9Z", "2020-03-01 00:00Z", "2020-03-29 01:00Z"),
}


class Harness:
    """The first of its databases has no rows at all."""

    def __init__(self, dsn, connection):
        connection.autocommit = True
        self._cursor = cursor = connection.cursor()
        self._schemas = [f"rules_{seed}" for seed in range(DATABASES)]
        for schema in self._schemas:
            cursor.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {SCHEMA}")
        self.catalog = read_catalog(dsn, {"rules": self._schemas[:1]})
        tables = sorted(self.catalog.tables, key=lambda each: SCHEMA.index(f" {each.name} "))
        for seed, schema in enumerate(self._schemas[1:]):
            random, filled = Random(seed), {}
            for table in (each for each in tables if not each.definition):
                filled[table.name] = rows = _random_rows(table, filled, random)
                for row in rows:
                    cursor.execute(
                        f"INSERT INTO {schema}.{table.name} VALUES %s", [(*row.values(),)]
                    )
                cursor.execute(f"ANALYZE {schema}.{table.name}")
        cursor.execute("SET jit = off")

    def candidate(self, sql):
        return Candidate.written(bind(sql, self.catalog))

    def results(self, candidate, ordered):
        """For each database the columns, the rows and their order, or else the error."""
        settings = "".join(f"SET LOCAL {n} = '{v}'; " for n, v in candidate.settings.items())
        for schema in self._schemas:
            try:
                self._cursor.execute(f"SET LOCAL search_path = {schema}; {settings}{candidate.sql}")
            except psycopg2.Error as error:
                yield error
                continue
            rows = [tuple(map(repr, row)) for row in self._cursor]  # 1.0 is not 1.00.
            columns = [(each.name, each.type_code) for each in self._cursor.description]
            yield columns, Counter(rows), [[row[i] for i in ordered] for row in rows]

    def difference(self, written, rewritten):
        """The first way in which some rewrites of a query differ from it, if there is one."""
        pools = self._pools(written)
        ordered = ordered_columns(_uncut(written.query) if any(pools) else written.query)
        expected = list(self.results(written, ordered))
        assert not isinstance(expected[0], psycopg2.Error), f"{expected[0]}{written.sql}"
        for each in rewritten:
            results = zip(self._schemas, expected, self.results(each, ordered), pools, strict=True)
            for schema, old, new, pool in results:
                if not (isinstance(old, psycopg2.Error) or old == new or _is_tied(old, new, pool)):
                    return f"In {schema},\n{written.sql}\ngives {old}, but\n{each.sql}\ngives {new}"
        return None

    def _pools(self, written):
        """For each database, the rows from which a query that leaves ties open may choose."""
        uncut = _uncut(written.query)
        if not why_unsafe(written.query) or uncut.root == written.query.root:
            return [None] * DATABASES
        return list(self.results(Candidate.written(uncut), ()))

    def random_chains(self, rules, seed):
        """Random queries without end, each with its candidates along a random chain of rules."""
        random = Random(seed)
        while True:
            chain = [self.candidate(random_query(self.catalog, random))]
            is_open = why_unsafe(chain[0].query) and why_unsafe(_uncut(chain[0].query))
            for _ in range(0 if is_open else random.randint(1, 4)):
                facts = Facts(chain[-1].query)
                offers = [own for rule in rules if (own := [*islice(changes_by(rule, facts), 8)])]
                if offers:
                    chain.append(_after(chain[-1], random.choice(random.choice(offers))))
            if len(chain) > 1:
                yield chain[0], chain[1:]

    def random_difference(self, rules, count, seed=0):
        """The first difference among `count` rewritten queries, if there is one."""
        chains, found = self.random_chains(rules, seed), None
        while count > 0 and not found:
            written, rewritten = next(chains)
            found, count = self.difference(written, rewritten), count - len(rewritten)
        return found


def _uncut(query):
    """The query with all tied rows kept: no last LIMIT or DISTINCT ON, and rank for row_number."""
    numbers = (e for e in walk(query.root) if isinstance(e, Call) and e.name == "row_number")
    root = substituted(query.root, {each: replace(each, name="rank") for each in numbers})
    if isinstance(root, Select):
        distinct = None if root.distinct else root.distinct
        root = replace(root, limit=None, offset=None, with_ties=False, distinct=distinct)
    return query.with_root(root)


def _is_tied(old, new, pool):
    """Whether a result has the same columns and sort keys, in order, and only rows of the pool."""
    if not isinstance(pool, tuple) or not isinstance(new, tuple):
        return False
    return (old[0], old[2]) == (new[0], new[2]) and new[1] <= pool[1]


def _after(candidate, change):
    try:
        return candidate.after([change])
    except QueryError as error:
        raise AssertionError(f"{change.rule.__name__} has no text for\n{candidate.sql}") from error


def _random_rows(table, filled, random):
    """Rows that keep a table's constraints, and no other regularity."""
    rows, null_share = [], random.choice((0, 0.2, 0.2, 0.5))
    for _ in range(random.choice((0, 1, 5, 8, 8, 12, 12, 12))):
        row = {each.name: random.choice(_VALUES[each.type]) for each in table.columns}
        for key in table.foreign_keys:
            parent = random.choice(filled[key.table] or [{}])
            row |= zip(key.columns, map(parent.get, key.referenced), strict=True)
        row |= {
            c.name: None for c in table.columns if not c.not_null and random.random() < null_share
        }
        keys = [each.columns for each in table.indexes if each.unique]
        is_taken = any(
            all(row[c] is not None and row[c] == r[c] for c in k) for k in keys for r in rows
        )
        if not is_taken and all(
            row[each.name] is not None for each in table.columns if each.not_null
        ):
            rows += [row] * (1 if keys else random.choice((1, 1, 2)))
    return rows
