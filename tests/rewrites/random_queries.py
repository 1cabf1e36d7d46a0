"""Random queries over the harness's tables, in the shapes that rules look for."""

from itertools import count

INTEGERS = ("int2", "int4", "int8")
_LITERALS = {"text": "'a'", "bool": "true", "date": "'2020-03-01'", "timestamptz": "'2020-03-01'"}


def random_query(catalog, random):
    return _Generator(catalog, random).statement()


class _Generator:
    """A scope is a list of columns, each as its text and its type."""

    def __init__(self, catalog, random):
        self.tables = sorted((t for t in catalog.tables if not t.definition), key=lambda t: t.name)
        self.random, self.pick, self.numbers, self.ctes = random, random.choice, count(1), []

    def chance(self, share):
        return self.random.random() < share

    def integer(self, scope):
        return self.pick([text for text, kind in scope if kind in INTEGERS])

    def statement(self):
        if self.chance(0.4):
            shapes = self.page, self.first_of_each, self.read_twice, self.counted, self.compared
            sql = self.pick(shapes)()
            return f"WITH {', '.join(self.ctes)} {sql}" if self.ctes else sql
        sql, kinds = self.select(2)
        if self.chance(0.1):
            operator = self.pick(("UNION", "UNION ALL", "INTERSECT", "EXCEPT"))
            sql, kinds = f"SELECT c0 FROM ({sql}) u {operator} {self.subquery([], 1)}", kinds[:1]
        if self.chance(0.25):
            keys = (f"{i + 1}{self.pick(('', ' DESC', ' NULLS FIRST'))}" for i in range(len(kinds)))
            sql += f" ORDER BY {', '.join(keys)}{self.pick(('', ' LIMIT 2', ' LIMIT 2 OFFSET 1'))}"
        return f"WITH {', '.join(self.ctes)} {sql}" if self.ctes else sql

    def page(self):
        """Some sales in order, with what joins add to them."""
        joins = ["JOIN client c ON c.id = s.client_id", "LEFT JOIN item i ON i.id = s.item_id"]
        joins += [f"{self.pick(('', 'LEFT ', 'LEFT '))}JOIN visit v ON v.client_id = s.client_id"]
        joins = self.random.sample(joins, self.pick((1, 2, 3)))
        if " c ON" in "".join(joins) and self.chance(0.5):
            joins.append(f"{self.pick(('', 'LEFT '))}JOIN city t ON t.id = c.city_id")
        scope = [("s.quantity", "int4"), ("s.item_id", "int4"), ("s.paid", "timestamptz")]
        scope += [("i.size", "int8")] * (" i ON" in "".join(joins) and self.chance(0.3))
        text = f"FROM sale s {' '.join(joins)}" + f" WHERE {self.predicate(scope, 1)}" * self.pick(
            (0, 1)
        )
        key = self.pick(scope)[0]
        head, group = self.pick(
            [("", ""), ("", ""), ("DISTINCT", ""), ("count(*),", f"GROUP BY s.id, {key}")]
        )
        cut = self.pick(("", "LIMIT 1", "LIMIT 3", "LIMIT 2 OFFSET 1", "LIMIT 2 OFFSET 3"))
        order = f"{key} {self.pick(('', 'DESC'))}{self.pick(('', ', s.id'))}"
        if self.chance(0.15):
            other = f"SELECT {self.pick(('id', '2', 'score'))}, {self.pick(('size', 'item_id'))}"
            other += " FROM client, (SELECT size::int, 1 AS item_id FROM item) x"
            return f"SELECT s.id, s.item_id {text} UNION ALL {other} ORDER BY 2 DESC, 1 {cut}"
        return f"SELECT {head} s.id, {key} {text} {group} ORDER BY {order} {cut}"

    def first_of_each(self):
        """The first sales of each client or item."""
        table, key = self.pick((("client", "client_id"), ("item", "item_id"), ("city", "quantity")))
        scope = [("s.quantity", "int4"), ("s.item_id", "int4"), ("s.paid", "timestamptz")]
        order = f"{self.pick(scope)[0]} {self.pick(('', 'DESC'))}, s.id"
        test, join = self.predicate(scope, 0), self.pick(("JOIN", "LEFT JOIN"))
        joined = f"FROM {table} d {join} sale s ON s.{key} = d.id AND {test}"
        alone = f"FROM sale s WHERE {test}"
        extreme = f"{self.pick(('min', 'max'))}({self.pick(scope)[0]})"
        top = f"n {self.pick(('= 1', '= 2', '<= 2', '< 3', '> 1'))}"
        number = self.pick(
            (
                "s.*, row_number() OVER (PARTITION BY {} ORDER BY " + order + ") AS n",
                "s.*, rank() OVER (PARTITION BY {} ORDER BY " + order.split(",")[0] + ") AS n",
            )
        )
        return self.pick(
            (
                f"SELECT DISTINCT ON (d.id) d.name, s.id {joined} ORDER BY d.id, {order}",
                f"SELECT d.id, {extreme} {joined} GROUP BY d.id",
                f"SELECT {key}, {extreme} {alone} GROUP BY 1",
                f"SELECT DISTINCT ON ({key}) {key}, s.id {alone} ORDER BY {key}, {order}",
                f"SELECT DISTINCT ON ({key}) {key}, paid {alone} ORDER BY {key}, paid DESC",
                f"SELECT {key} % 2, {self.aggregate(scope)[0]} {joined} GROUP BY 1",
                f"SELECT id, n FROM (SELECT {number.format('d.id')} {joined}) x WHERE {top}",
                f"SELECT d.name, x.id, n FROM {table} d {join} (SELECT {number.format(key)}"
                f" FROM sale s WHERE {test}) x ON x.{key} = d.id AND {top}",
            )
        )

    def read_twice(self):
        """One CTE or subquery in two places, each with filters of its own."""
        sql, kinds = self.select(1)
        if self.chance(0.6):
            self.ctes.append(f"twice AS ({sql})")
        source = "twice" if self.ctes and self.ctes[-1].startswith("twice") else f"({sql})"
        a, b = ([(f"{own}.c{i}", kind) for i, kind in enumerate(kinds)] for own in "ab")
        join = self.pick(("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
        on, where = (self.predicate(each, 0) for each in self.random.sample((a, b), 2))
        text = f"FROM {source} a {join} {source} b ON a.c0 = b.c0 AND {on} WHERE {where}"
        return f"SELECT {', '.join(value for value, _ in a + b)} {text}"

    def counted(self):
        """A query that is only counted, or asked whether it has rows."""
        if self.chance(0.3):
            text, scope = self.source(1, ())
            return (
                f"SELECT count({self.pick(('*', self.pick(scope)[0]))}) > {self.pick('01')} {text}"
            )
        sql = self.pick((lambda: self.select(2)[0], lambda: self.fan_out()[0]))()
        call = self.pick(("count(*)", "sum(c0)"))
        return f"SELECT {call} FROM ({sql}{self.pick(('', ' ORDER BY 1'))}) page"

    def compared(self):
        """The rows of one table against those of another, or against its own."""
        entry, own = self.relation(0, [])
        other, theirs = self.relation(0, [])
        if self.chance(0.5):
            (name, alias), twin = entry.split(), f"t{next(self.numbers)}"
            other, theirs = f"{name} {twin}", [(c.replace(alias, twin), kind) for c, kind in own]
        # With one table, these pair a column with itself.
        (a, b), (c, d) = (
            self.pick(
                [(x, y) for (x, k), (y, m) in zip(own, theirs, strict=False) if k == m]
                or [[self.integer(own), self.integer(theirs)]]
            )
            for _ in range(2)
        )
        link, order = f"{a} = {b}", f"{c} {self.pick(('<', '<=', '>', '>=', '<>'))}"
        test, shown = self.predicate(theirs, 0), f"SELECT {a}, {c}"
        running = self.pick((f"{link} AND {order} {d}", f"{order} {d} AND {test}"))
        rows, number = f"FROM {other} WHERE {link}", self.integer(theirs)
        (call, _), (column, _) = self.aggregate(theirs), self.pick(theirs)
        filtered = self.predicate(own, 0)
        return self.pick(
            (
                f"{shown}, (SELECT {call} FROM {other} WHERE {running}) FROM {entry}",
                f"{shown}, (SELECT max(greatest({number}, {self.integer(own)})) {rows})"
                f" FROM {entry} WHERE {filtered}",
                f"{shown}, (SELECT {d} {rows} AND {test} ORDER BY {d} {self.pick(('', 'DESC'))}"
                f" LIMIT 1) FROM {entry} WHERE {self.pick((filtered, 'true'))}",
                f"{shown}, (SELECT sum(n) FROM (SELECT {number} AS n {rows}) x) FROM {entry}",
                f"{shown} FROM {entry} LEFT JOIN {other} ON {running} WHERE {column} IS NULL",
                f"{shown} FROM {entry} WHERE {order} ALL (SELECT {d} {rows})",
                f"{shown} FROM {entry} WHERE NOT ({a} IN (SELECT {b} FROM {other} WHERE {test})"
                f" {self.pick((f'AND {a} IS NOT NULL', f'OR {c} IS NULL'))})",
                f"{shown} FROM {entry} WHERE {self.pick(('', 'NOT'))} EXISTS"
                f" (SELECT FROM {other} WHERE {test} AND ({link} OR {c} = {d}))",
                f"{shown} FROM {entry} WHERE {filtered} AND ({a}, {self.integer(own)})"
                f" IN (SELECT {b}, max({number}) FROM {other} GROUP BY 1)",
                f"{shown} FROM {entry} {self.pick(('INTERSECT', 'EXCEPT'))}"
                f" SELECT {b}, {d} FROM {other} WHERE {test}",
            )
        )

    def range_of(self, scope):
        """A condition that holds a column to a range or a list, plainly or not."""
        (value, kind), first, second = self.pick(scope), self.integer(scope), self.integer(scope)
        operator = self.pick(("=", "<", "<=", ">", ">="))
        if kind in ("date", "timestamptz"):
            form = self.pick(
                ("{}::date", "date_trunc('month', {})", "({} AT TIME ZONE 'CET')::date")
            )
            year, month = (f"extract({unit} FROM {value})" for unit in ("year", "month"))
            return self.pick(
                [f"{form.format(value)} {operator} '2020-03-01'"] * 3
                + [f"{form.format(value)} IN ('2020-03-01', '2020-12-31')"]
                + [f"({year} {operator} 2020 AND {month} = {self.pick((2, 3, 12))})"]
                + [f"extract(epoch FROM {value})::bigint {operator} 1583020800"]
            )
        keyset = f"({first} {self.pick('<>')} 2 OR ({first} = 2 AND {second} {operator} 1))"
        return self.pick((keyset, f"{first} IN (0, 1, 3)", f"{first} BETWEEN 1 AND 3"))

    def select(self, depth, outer=()):
        """A SELECT and the types of its columns, of which the first is an integer."""
        if depth == 2 and self.chance(0.15):
            return self.pick((self.fan_out, self.joined_groups, self.siblings))()
        text, scope = self.source(depth, outer)
        outputs = [(self.integer(scope), "int8"), *self.random.sample(scope, self.pick((0, 1)))]
        head, shape = "SELECT", self.random.random()
        if shape < 0.6:
            keys = outputs if self.chance(0.6) else []
            outputs = [*keys, ("count(*)", "int8")][: len(keys) or 1]
            outputs += [self.aggregate(scope) for _ in range(self.pick((1, 2)))]
            listed = ", ".join(key for key, _ in keys)
            listed = f"{self.pick(('ROLLUP', 'CUBE'))} ({listed})" if self.chance(0.1) else listed
            text += f" GROUP BY {listed}" * bool(keys)
            text += " HAVING count(*) > 1" * self.chance(0.15)
        elif shape < 0.75:
            head += " DISTINCT"
        elif shape < 0.85 and depth:
            outputs.append((self.scalar(scope, depth - 1), "int8"))
        listed = ", ".join(f"{value} AS c{i}" for i, (value, _) in enumerate(outputs))
        return f"{head} {listed} {text}", [kind for _, kind in outputs]

    def fan_out(self):
        """Aggregates for each row of one table, over others that are joined to it."""
        text, core = self.relation(0, [])
        scope, calls = core, []
        for _ in range(self.pick((1, 2, 2, 3))):
            entry, own = self.relation(0, [])
            link = f"{self.integer(own)} = {self.integer(self.pick((core, core, scope)))}"
            more = f" AND {self.predicate(own + core, 0)}" * self.chance(0.2)
            text += f" {self.pick(('JOIN', 'LEFT JOIN', 'LEFT JOIN'))} {entry} ON {link}{more}"
            counted = f"count(DISTINCT {self.pick(own)[0]})", "int8"
            scope, calls = scope + own, [*calls, self.pick((counted, self.aggregate(own)))]
        text += f" WHERE {self.predicate(scope, 0)}" * self.chance(0.3)
        keys = [(core[0][0], "int8"), *self.random.sample(scope, self.pick((0, 0, 1)))]
        text += f" GROUP BY {', '.join(key for key, _ in keys)}"
        text += f" HAVING {calls[0][0]} IS NOT NULL" * self.chance(0.2)
        return self.listing(keys + calls, f"FROM {text}")

    def joined_groups(self):
        """Tables joined to a subquery's groups or window partitions."""
        (left, outer), (text, scope) = self.source(0, ()), self.source(0, ())
        left, _, where = left.partition(" WHERE ")
        key, other, alias = self.integer(scope), self.integer(scope), f"t{next(self.numbers)}"
        value, clause = self.pick(
            (
                ("count(*)", f" GROUP BY {self.pick((key, f'{key}, {other}'))}"),
                (f"count({other}) OVER (PARTITION BY {self.pick((key, key, other))})", ""),
            )
        )
        link = f"{alias}.{self.pick('kkkn')} = {self.integer(outer)}"
        entry = f"(SELECT {key} AS k, {value} AS n {text}{clause}) {alias}"
        if self.chance(0.3):
            operator = self.pick(("UNION", "UNION ALL", "INTERSECT", "EXCEPT", "EXCEPT ALL"))
            other = f"SELECT client_id, {self.pick(('item_id', '1'))} FROM visit"
            entry = entry.replace(f") {alias}", f" {operator} {other}) {alias}")
        if "," in left.replace(", 0)", "").replace("', '", ""):
            rest = f"{left}, {entry} WHERE {link}" + f" AND {where}" * bool(where)
        else:
            rest = f"{left} {self.pick(('', 'LEFT ', 'LEFT ', 'RIGHT '))}JOIN {entry} ON {link}"
            rest += f" WHERE {where or self.predicate(outer, 0)}"
        return self.listing([(self.integer(outer), "int8"), (f"{alias}.n", "int8")], rest)

    def siblings(self):
        """Scalar subqueries over one table, or an EXISTS with an inequality."""
        (text, outer), (entry, own) = self.source(0, ()), self.relation(0, [])
        link = self.pick(("true", *[f"{self.integer(own)} = {self.integer(outer)}"] * 2))
        if self.chance(0.25):  # The outer table again, by the same column.
            (name, alias), key = entry.split(), self.integer(own)
            text, link = (
                f"{text.partition(' WHERE ')[0]}, {name} o",
                f"{key} = o{key[len(alias) :]}",
            )
        outputs = [(self.integer(outer), "int8")]
        for call, kind in (self.aggregate(own) for _ in range(self.pick((2, 3)))):
            where = link + f" AND {self.predicate(own, 0)}" * self.chance(0.7)
            outputs.append((f"(SELECT {call} FROM {entry} WHERE {where})", kind))
        if self.chance(0.5):
            test = self.pick((" < ", " >= ", " <> ")).join(map(self.integer, (own, outer)))
            outputs[-1] = f"EXISTS (SELECT FROM {entry} WHERE {link} AND {test})", "bool"
        return self.listing(outputs, text)

    def listing(self, outputs, rest):
        listed = ", ".join(f"{value} AS c{i}" for i, (value, _) in enumerate(outputs))
        return f"SELECT {listed} {rest}", [kind for _, kind in outputs]

    def aggregate(self, scope):
        (value, kind), number = self.pick(scope), self.integer(scope)
        calls = [("count(*)", "int8"), (f"count({value})", "int8"), (f"sum({number})", "numeric")]
        calls += [(f"count(DISTINCT {value})", "int8"), (f"avg({number})", "average")]
        calls += [(f"{'bool_or' if kind == 'bool' else self.pick(('min', 'max'))}({value})", kind)]
        call, kind = self.pick(calls + [(f"sum({value})", kind)] * (kind == "numeric"))
        return call + f" FILTER (WHERE {self.predicate(scope, 0)})" * self.chance(0.15), kind

    def source(self, depth, outer):
        """FROM and WHERE, and the columns that they give."""
        text, scope = self.relation(depth, [])
        where, visible = [], scope
        for _ in range(self.pick((1, 2, 2, 3) if depth == 2 else (0, 0, 1, 2))):
            kind = self.pick(
                (",", ",", "JOIN", "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "outer")
            )
            entry, own = self.relation(depth, [] if kind == "outer" else scope)
            operator = "=" if self.chance(0.9) else "<"
            link = (
                f"{self.integer(own)} {operator} {self.integer(scope if kind == ',' else visible)}"
            )
            scope, visible = scope + own, own if kind == "," else visible + own
            if kind == ",":
                text, where = f"{text}, {entry}", [*where, link]
            else:
                kind = self.pick(("RIGHT JOIN", "FULL JOIN")) if kind == "outer" else kind
                more = f" AND {self.predicate(visible, 0)}" * self.chance(0.2)
                text += (
                    f" {kind} {entry} ON {link.replace('<', '=') if 'FULL' in kind else link}{more}"
                )
        if outer:
            where.append(f"{self.integer(scope)} {self.pick('===<')} {self.integer(outer)}")
        where += [self.predicate(scope, depth) for _ in range(self.pick((0, 0, 1, 1, 2)))]
        return f"FROM {text}" + f" WHERE {' AND '.join(where)}" * bool(where), scope

    def relation(self, depth, before):
        alias = f"t{next(self.numbers)}"
        if not (depth and self.chance(0.15)):
            table = self.pick(self.tables)
            return f"{table.name} {alias}", [(f"{alias}.{c.name}", c.type) for c in table.columns]
        is_lateral = before and self.chance(0.3)
        sql, kinds = self.select(depth - 1, before if is_lateral else ())
        scope = [(f"{alias}.c{i}", kind) for i, kind in enumerate(kinds)]
        if is_lateral or self.chance(0.6):
            return f"{'LATERAL ' * bool(is_lateral)}({sql}) {alias}", scope
        self.ctes.append(f"w{alias} AS {self.pick(('', '', 'MATERIALIZED '))}({sql})")
        return f"w{alias} {alias}", scope

    def predicate(self, scope, depth):
        if self.chance(0.15):
            return self.range_of(scope)
        (value, kind), number = self.pick(scope), self.integer(scope)
        negation, operator = self.pick(("", "NOT ")), self.pick(("=", "<>", "<", ">="))
        match self.random.randrange(9 if depth else 5):
            case 0 | 1:
                return f"{value} {operator} {_LITERALS.get(kind, self.pick('012'))}"
            case 2:
                return f"{value} IS {negation}NULL"
            case 3:
                return f"{number} {operator} coalesce({self.integer(scope)}, 0)"
            case 4:
                return f"({self.predicate(scope, depth)} OR {self.predicate(scope, 0)})"
            case 5 | 6:
                outer = self.pick(([], [], scope))
                return f"{number} {negation}IN ({self.subquery(outer, depth - 1)})"
            case 7:
                return f"{negation}EXISTS ({self.subquery(scope, depth - 1)})"
        return f"{self.scalar(scope, depth - 1)} {operator} {self.pick(('0', '1', number))}"

    def subquery(self, outer, depth):
        text, scope = self.source(depth, outer)
        return f"SELECT {self.integer(scope)} {text}"

    def scalar(self, outer, depth):
        text, scope = self.source(depth, outer)
        return f"(SELECT {self.pick(('count(*)', f'max({self.integer(scope)})'))} {text})"
