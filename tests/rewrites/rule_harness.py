"""Run a query before and after a rewrite, on many small databases that are full of edge cases."""

from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from random import Random

import psycopg2
from msgspec.structs import replace
from psycopg2.extensions import new_type, register_type, string_types

from plancast.advice.safety import ordered_columns, why_unsafe
from plancast.postgres.statistics import read_catalog
from plancast.rewrites.rewrite import changes_by
from plancast.sql.binder import bind
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.tree import Call, Select
from plancast.sql.walk import substituted, walk
from plancast.tuning.candidate import Candidate
from tests.rewrites.random_queries import random_query

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
DATABASES, _BATCH = 12, 25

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
    """The first of its databases has no rows. Values are compared as text: 1.0 is not 1.00."""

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
        names = [each.name for each in tables if not each.definition]
        emptying = "".join(f"DELETE FROM {name}; " for name in names)
        self._swaps = [emptying] + [
            emptying + "".join(f"INSERT INTO {name} TABLE {schema}.{name}; " for name in names)
            for schema in self._schemas[1:]
        ]
        listed = ", ".join(names)
        self._analyzed = cycle(f"{swap} ANALYZE {listed}" for swap in self._swaps)
        self.used = Counter()  # how often each rule was applied at random
        cursor.execute(f"SET search_path = {self._schemas[0]}; SET jit = off")
        cursor.execute("SET session_replication_role = replica; SET synchronous_commit = off")
        for name in names:  # It would have the statements planned again, without their settings.
            cursor.execute(f"ALTER TABLE {name} SET (autovacuum_enabled = off)")
        register_type(new_type(tuple(string_types), "AS_TEXT", lambda text, _: text), cursor)

    def candidate(self, sql):
        return Candidate.written(bind(sql, self.catalog))

    def results(self, runs):
        """For each candidate and database the columns, the rows and their order, or the error.

        `runs` has each candidate's ordered columns. Planning takes far longer than running, so each
        is planned once, on one database's statistics, and the others' rows are swapped in under it.
        """
        cursor, found = self._cursor, {each: [] for each in runs}
        cursor.execute(f"DEALLOCATE ALL; {next(self._analyzed)}")
        for at, swap in enumerate(self._swaps):
            cursor.execute(swap)
            for number, (each, ordered) in enumerate(runs.items()):
                sql = f"EXECUTE q{number}"
                if not at:
                    settings = "".join(f"SET LOCAL {n} = '{v}'; " for n, v in each.settings.items())
                    sql = f"{settings}PREPARE q{number} AS {each.sql}\n; {sql}"
                try:
                    cursor.execute(sql)
                except psycopg2.Error as error:
                    found[each].append(error)
                    continue
                rows = cursor.fetchall()
                columns = [column[:2] for column in cursor.description]
                order = [[row[i] for i in ordered] for row in rows] if ordered else len(rows)
                found[each].append((columns, Counter(rows), order))
        return found

    def difference(self, written, rewritten):
        """The first way in which some rewrites of a query differ from it, if there is one."""
        return self.first_difference([(written, rewritten)])

    def first_difference(self, chains):
        """The same for several queries, each with its rewrites."""
        runs, pools = {}, {written: _pool(written) for written, _ in chains}
        for written, rewritten in chains:
            ordered = ordered_columns((pools[written] or written).query)
            runs |= dict.fromkeys([written, *rewritten], ordered)
        results = self.results(runs | dict.fromkeys(filter(None, pools.values()), ()))
        for written, rewritten in chains:
            expected, tied = results[written], results.get(pools[written], [None] * DATABASES)
            assert not isinstance(expected[0], psycopg2.Error), f"{expected[0]}{written.sql}"
            for each in rewritten:
                every = zip(self._schemas, expected, results[each], tied, strict=True)
                for schema, old, new, pool in every:
                    if old != new and isinstance(old, tuple) and not _is_tied(old, new, pool):
                        return f"In {schema},\n{written.sql}\ngives {old}, but\n{each.sql}\n{new}"
        return None

    def random_chains(self, rules, seed):
        """Random queries without end, each with its candidates along a random chain of rules."""
        random = Random(seed)
        while True:
            chain = [self.candidate(random_query(self.catalog, random))]
            if self.catalog.server_version < 18_00_00 and _sorts_grouping_sets(chain[0].query):
                continue
            is_open = why_unsafe(chain[0].query) and why_unsafe(_uncut(chain[0].query))
            for _ in range(0 if is_open else random.randint(2, 6)):
                facts = Facts(chain[-1].query)
                # A rule that has seldom applied is asked first, so that all get their share.
                turns = sorted(rules, key=lambda e: random.random() * (self.used[e.__name__] + 1))
                most = random.randint(1, 8)
                offers = ([*islice(changes_by(rule, facts), most)] for rule in turns)
                if not (offer := next(filter(None, offers), None)):
                    break
                chain.append(_after(chain[-1], random.choice(offer)))
                self.used[offer[0].rule.__name__] += 1
            if len(chain) > 1:
                yield chain[0], chain[1:]

    def random_difference(self, rules, count, seed=0):
        """The first difference among `count` rewritten queries, if there is one."""
        chains, found = self.random_chains(rules, seed), None
        self.used.clear()
        while self.used.total() < count and not found:
            found = self.first_difference([*islice(chains, _BATCH)])
        return found


def _sorts_grouping_sets(query):
    """Before version 18 the server skips a sort key that WHERE equates, though a set nulls it."""
    return any(isinstance(e, Select) and e.order and has_grouping_sets(e) for e in walk(query.root))


def _pool(written):
    """The query that gives the rows from which one that leaves ties open may choose."""
    uncut = _uncut(written.query)
    is_open = uncut.root != written.query.root and why_unsafe(written.query)
    return Candidate.written(uncut) if is_open else None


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
