"""What is proved of a query is what the files in facts/ say, and holds on a real server."""

import random
from itertools import combinations
from pathlib import Path

import msgspec
import pytest

from plancast.advice.assumptions import assumptions_of
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog, IndexKey
from plancast.sql.properties import Facts
from plancast.sql.tree import Column
from plancast.sql.walk import outer_columns

FACTS = Path(__file__).with_name("facts")
TABLES = {"p": "id u n x", "c": "id p n x", "pair": "a b x", "heap": "a b", "joined": "id p u n"}
QUERIES, DATA_SETS = 600, 6


@pytest.fixture(scope="module")
def dsn(new_database):
    """A database with a copy of the tables in each of some schemas, with random rows."""
    schema = (FACTS / "schema.ddl").read_text()
    with writable(dsn := new_database("facts")) as connection:
        cursor = connection.cursor()
        cursor.execute(schema)
        for seed in range(DATA_SETS):
            cursor.execute(f"CREATE SCHEMA s{seed}; SET search_path = s{seed}")
            cursor.execute(schema.split("\n\n")[0])
            fill(cursor, random.Random(seed))
        connection.commit()
    return dsn


def fill(cursor, draw):
    def value(*more):
        return draw.choice([1, 2, 3, *more])

    def insert(table, row):
        for _ in range(draw.choice([0, 2, 6, 9])):
            cursor.execute(f"INSERT INTO {table} VALUES %s ON CONFLICT DO NOTHING", [row()])

    insert("p", lambda: (value(4), value(None, None), value(), value(None)))
    cursor.execute("SELECT id FROM p ORDER BY id")
    parents = [None, *(each for (each,) in cursor)]
    insert("c", lambda: (value(4, 5), draw.choice(parents), value(), value(None, 1.0)))
    insert("pair", lambda: (value(), value(), value(None)))
    insert("heap", lambda: (value(None, None), value(None, None)))


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


@pytest.fixture(scope="module")
def cursor(dsn):
    with writable(dsn) as connection:
        connection.autocommit = True
        connection.cursor().execute("SET jit = off")
        yield connection.cursor()


@pytest.fixture
def expect(request):
    def compare(path, text):
        if request.config.getoption("--rewrite-facts"):
            path.write_text(text)
        assert text == path.read_text()

    return compare


def as_relation(sql, catalog):
    query = bind(f"SELECT FROM ({sql}) q", catalog)
    return Facts(query).of(query.root.from_items[0])


def described(rows):
    def names(columns):
        return ", ".join(each.name for each in rows.columns if each in columns)

    lines = {
        "not null": names(rows.not_null),
        "keys": " ".join(sorted(f"({names(key)})" for key in rows.keys)),
        "equal": " ".join(f"({names(each)})" for each in rows.equal_columns),
        "at most": "" if rows.max_rows is None else rows.max_rows,
    }
    constant = {each for each in rows.columns if rows.determines((), each)}
    for given in [(), *zip(rows.columns)]:
        found = {each for each in rows.columns if rows.determines(given, each)} - set(given)
        if not rows.is_key(given):
            lines[f"({names(given)}) decides"] = names(found - constant if given else found)
    return "".join(f"-- {name}: {line}\n" for name, line in lines.items() if line != "")


def check(sql, catalog, cursor):
    """Compare all that is claimed of a query, and of it as a subquery, with its rows."""
    query = bind(sql, catalog)
    results = []
    for seed in range(DATA_SETS):
        cursor.execute(f"SET search_path = s{seed}, public; {sql}")
        results.append(cursor.fetchall())
    claims = 0
    for proved in (Facts(query).of(query.root), as_relation(sql, catalog)):
        at = range(len(proved.columns))
        limits = [proved.max_rows] if proved.max_rows is not None else []
        present = [i for i in at if proved.columns[i] in proved.not_null]
        equal = [[i for i in at if proved.columns[i] in same] for same in proved.equal_columns]
        keys = [[i for i in at if proved.columns[i] in key] for key in proved.keys]
        decided = []
        for given in (each for size in range(3) for each in combinations(at, size)):
            values = [proved.columns[i] for i in given]
            keys += [given] * proved.is_key(values)
            more = [
                i for i in at if i not in given and proved.determines(values, proved.columns[i])
            ]
            decided += [(given, (*given, *more))] * bool(more)
        claims += len(limits + present + keys + decided)
        for rows in results:
            assert all(len(rows) <= most for most in limits), sql
            assert all(row[i] is not None for row in rows for i in present), sql
            assert all(len({row[i] for i in same}) < 2 for row in rows for same in equal), sql
            assert all(distinct(rows, key) == len(rows) for key in keys), sql
            assert all(distinct(rows, a) == distinct(rows, b) for a, b in decided), sql
    return claims


def distinct(rows, positions):
    return len({tuple(row[i] for i in positions) for row in rows})


@pytest.mark.parametrize("path", sorted(FACTS.glob("*.sql")), ids=lambda path: path.stem)
def test_queries_have_the_expected_properties(catalog, cursor, expect, path):
    statements = [each.partition(";")[0] for each in path.read_text().split("\n\n")]
    expect(path, "\n".join(f"{sql};\n{described(as_relation(sql, catalog))}" for sql in statements))
    for sql in statements:
        check(sql, catalog, cursor)


def test_expressions_have_the_expected_facts_and_the_servers_types(catalog, cursor, expect):
    lines, path = [], FACTS / "expressions.txt"
    for text in (each.partition(" -- ")[0].rstrip() for each in path.read_text().splitlines()):
        facts = Facts(bind(f"SELECT {text} FROM odd", catalog))
        (expr,) = facts.columns(facts.query.root)
        read = dict.fromkeys(outer_columns(expr))
        rejected = [each.name for each in read if facts.rejects_nulls(expr, [each])]
        notes = {
            facts.type_of(expr): True,
            f"strict in {' and '.join(rejected)}": rejected,
            "volatile": facts.is_volatile(expr),
            f"{facts.can_fail(expr)} can fail": facts.can_fail(expr),
            "lookalikes": not facts.equal_values_are_alike(expr),
        }
        lines.append(f"{text:36} -- {', '.join(note for note in notes if notes[note])}\n")
        cursor.execute(f"RESET search_path; SELECT {text} FROM odd")
        cursor.execute("SELECT typname FROM pg_type WHERE oid = %s", [cursor.description[0][1]])
        assert cursor.fetchone() == (facts.type_of(expr),), text
    expect(path, "".join(lines))


class RandomQueries:
    """Random SELECTs. Each comes with the number of its columns, which are c0, c1 and so on."""

    def __init__(self, seed):
        self.draw, self.aliases = random.Random(seed), 0

    def pick(self, shapes, columns, others=None):
        sides = columns, others or columns, columns
        return self.draw.choice(shapes).format(*map(self.draw.choice, sides))

    def condition(self, columns, others=None):
        shapes = ["{} = {}"] * 8 + ["{} = 1", "{1} = 2", "{} < {}", "{} IS NULL", "{} = {} + 1"]
        shapes += ["{1} IS NOT NULL", "({} = 1 OR {} = 2)", "coalesce({}, 1) = {}"]
        shapes += ["{} IS NOT DISTINCT FROM {}", "NOT {} IN (SELECT a FROM heap WHERE b = 3)"]
        shapes += ["{} = (SELECT max(a) FROM heap WHERE b = {})", "greatest({}, {}) = {}"]
        count = self.draw.choice([1, 1, 2])
        return " AND ".join(self.pick(shapes, columns, others) for _ in range(count))

    def item(self, depth, outer):
        self.aliases += 1
        alias, kind = f"t{self.aliases}", self.draw.random() if depth else 0
        if kind < 0.3:
            table = self.draw.choice(["p", *TABLES])
            return f"{table} {alias}", [f"{alias}.{name}" for name in TABLES[table].split()]
        if kind < 0.55:
            sql, width = self.block(depth - 1, outer)
            return f"LATERAL ({sql}) {alias}", [f"{alias}.c{i}" for i in range(width)]
        join = self.draw.choice(["INNER", "LEFT", "LEFT", "RIGHT", "FULL"])
        left, ours = self.item(depth - 1, outer)
        right, theirs = self.item(depth - 1, outer + ours * (join in ("INNER", "LEFT")))
        on = self.condition(ours, theirs)
        on = self.pick(["{} = {}"], ours, theirs) if join == "FULL" else on
        return f"({left} {join} JOIN {right} ON {on})", ours + theirs

    def block(self, depth, outer=(), width=None):
        draw, width = self.draw, width or self.draw.randint(1, 4)
        if depth and draw.random() < 0.1:
            left, right = (self.block(depth - 1, outer, width)[0] for _ in range(2))
            kind = draw.choice(["UNION", "INTERSECT", "EXCEPT"]) + draw.choice(["", " ALL"])
            return f"({left}) {kind} ({right})", width
        sql, own = self.item(depth, list(outer))
        if draw.random() < 0.15:
            second, more = self.item(max(depth - 1, 0), [*outer, *own])
            sql, own = f"{sql}, {second}", own + more
        if draw.random() < 0.5:
            sql += f" WHERE {self.condition(own, own + list(outer) * 2)}"
        shown = own + list(outer)[:1]
        if draw.random() < 0.25:
            keys = draw.choices(own, k=draw.randint(0, 2))
            shape = draw.choice(["{}", "{}", "ROLLUP ({})", "GROUPING SETS ({0}, {0})"])
            sql += f" GROUP BY {shape.format(', '.join(keys))}" if keys else " HAVING true"
            shown = [*keys, *keys, "count(*)", f"max({draw.choice(own)})"]
            if keys:
                sql += self.pick(["", "", " HAVING {} = {}", " HAVING {} = 1"], shown)
        shapes = ["{}"] * 16 + ["1", "{} + {}", "coalesce({}, 0)", "nullif({}, 1)"]
        shapes += ["generate_series(1, 2)", "row_number() OVER ()"]
        outputs = [self.pick(shapes, shown) for _ in range(width)]
        listed = ", ".join(f"{each} AS c{i}" for i, each in enumerate(outputs))
        start = draw.choice(["", "", "", "", "DISTINCT", "DISTINCT ON (1)"])
        end = draw.choice(["", "", "", "", "", "ORDER BY 1", "LIMIT 1", "LIMIT 2"])
        return f"SELECT {start} {listed} FROM {sql} {end}", width


def test_what_is_claimed_of_random_queries_holds_for_their_rows(catalog, cursor):
    queries = (RandomQueries(seed).block(1 + seed % 3)[0] for seed in range(QUERIES))
    assert sum(bool(check(sql, catalog, cursor)) for sql in queries) > QUERIES / 2


def test_a_false_claim_is_caught(catalog, cursor):
    heap = catalog.find("heap")
    key = msgspec.structs.replace(catalog.find("pair").indexes[0], columns=("a", "b"))
    wrong = msgspec.structs.replace(
        catalog, tables=(msgspec.structs.replace(heap, indexes=(key,)),)
    )
    with pytest.raises(AssertionError):
        check("SELECT a FROM heap WHERE a > 0 AND b = 1", wrong, cursor)


def test_a_subquery_knows_its_outer_columns(catalog):
    query = bind("SELECT (SELECT n FROM c WHERE c.p = p.id AND x = 1) FROM p", catalog)
    (parent,), inner = query.root.from_items, query.root.outputs[0].expr.query
    assert Facts(query).of(inner).outer_columns == {Column(parent.range, "id")}
    assert not Facts(query).of(query.root).outer_columns


@pytest.mark.parametrize(
    ("call", "columns"),
    [
        ("jsonb_each('{}') f", {"key": "text", "value": "jsonb"}),
        ("jsonb_array_elements_text('[]') f", {"value": "text"}),
        ("unnest(ARRAY[1]) WITH ORDINALITY f", {"f": "int4", "ordinality": "int8"}),
        ("generate_series(now(), now(), '1 day') f (day)", {"day": "timestamptz"}),
        ("parents()", dict.fromkeys(("id", "u", "n", "x"), "int4")),
        ("unnest(ARRAY(SELECT p FROM p)) f", {"*": None}),
    ],
)
def test_a_function_has_the_columns_that_the_catalog_gives_it(catalog, call, columns):
    facts = Facts(bind(f"SELECT * FROM {call}", catalog))
    assert {each.name: facts.type_of(each.expr) for each in facts.query.root.outputs} == columns


def test_advice_assumes_nothing_of_an_overload_that_it_does_not_call(catalog):
    assumptions = assumptions_of(bind("SELECT round(v), sure(i) FROM odd", catalog))
    assert assumptions.functions == ("sure",)
    assert assumptions.broken_in(catalog) is None


def test_the_catalog_has_whole_indexes_and_knows_which_foreign_keys_prove(catalog):
    indexes = {each.name: each for each in catalog.find("keyed").indexes}
    assert indexes["bytewise"].keys == (IndexKey(collation="C"),)
    assert indexes["patterns"].keys == (IndexKey("", True, True, "text_pattern_ops"),)
    assert indexes["partial"].keys == (IndexKey(), IndexKey("lower(t)", nulls_first=True))
    assert indexes["partial"].predicate == "(part > 0)"
    tables = (each for each in catalog.tables if each.schema == "public")
    proved = {table.name for table in tables for key in table.foreign_keys if key.proved}
    assert proved == {"c", "split", "whole"}


def test_not_null_is_not_proved_where_an_heir_may_drop_it(catalog):
    assert not any(each.not_null for each in catalog.find("base").columns)
    assert [each.not_null for each in catalog.find("heir").columns] == [True, True, False]


def test_the_signatures_that_stand_in_for_an_old_catalogs_are_the_servers(catalog):
    common, own = Catalog((), {"old": ()}).resolver, catalog.resolver
    for ours, theirs in ((common.functions, own.functions), (common.operators, own.operators)):
        for name, overloads in ours.items():
            real = {(s.parameters, s.result, s.strict, s.volatility == "v") for s in theirs[name]}
            for each in (each for each in overloads if "citext" not in each.parameters):
                assert (each.parameters, each.result, each.strict, False) in real, name
