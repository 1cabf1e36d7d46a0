"""How often PostgreSQL follows the hints of advice, on generated Lahman queries."""

from collections import Counter

import click
import psycopg2
from harness import print_header, print_row

from plancast.advice.pinning import pin
from plancast.planner.candidates import candidates
from plancast.planner.planner import Planner
from plancast.plans.join_tree import JoinTree
from plancast.plans.node_types import JOINS
from plancast.plans.tree import read_plan
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import read_only
from plancast.postgres.load import load_tables
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.printer import explainable
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings
from plancast.workloads.lahman import lahman_tables

# title: groups of queries, by count, fewest and most tables, advanced share and JOIN ... ON share
ROWS = {
    "flat, of 3 to 11 tables": [(100, 3, 8, 0, 0.5), (8, 11, 11, 0, 0)],
    "with subqueries, outer joins or the like": [(100, 3, 8, 1, 0.5)],
    "flat, of 18 tables": [(15, 18, 18, 0, 0), (15, 18, 18, 0, 1)],
}
SHAPE = ("count", "min_tables", "max_tables", "advanced_share", "join_on_share")
ASPECTS = ("followed in grouping", "sides", "join methods", "scans")


def aspects(query, plan):
    tree, nodes = JoinTree(query, plan), list(plan.postorder())
    return (
        {outer | inner for outer, inner in tree.joins},
        set(tree.joins),
        {(tree.rows_from[node], node.type) for node in nodes if node.type in JOINS},
        {(node.alias, node.type) for node in nodes if node.alias},
    )


def followed(cursor, catalog, planner, sql):
    """The plan asked for is the sixth candidate or the last, to differ from PostgreSQL's own."""
    query = bind(explainable(bind(sql, catalog)), catalog)
    plan = candidates(planner.search(query, any_order=True).cheapest, 6)[-1].plan()
    advice = pin(query, plan, exact=False)
    cursor.execute(f"{advice.hints} EXPLAIN (FORMAT JSON) {advice.sql}")
    asked, got = aspects(query, plan), aspects(query, read_plan(cursor.fetchone()[0]))
    return [name for name, one, other in zip(ASPECTS, asked, got, strict=True) if one == other]


def measure(setup):
    built = setup.outside and setup.outside / "pg_hint_plan.so"
    library = str(built) if built and built.exists() else "pg_hint_plan"
    with private_cluster() as dsn:
        catalog = read_catalog(dsn, load_tables(dsn, lahman_tables()))
        planner = Planner(catalog)
        with read_only(dsn) as connection, connection.cursor() as cursor:
            try:
                cursor.execute("LOAD %s", [library])
            except psycopg2.Error as error:
                raise click.ClickException(f"It needs pg_hint_plan: {error}") from None
            cursor.execute("SET jit = off; SET search_path = %s", catalog.search_path)
            print_header("queries", *ASPECTS)
            for title, groups in ROWS.items():
                counts, total = Counter(), 0
                for group in groups:
                    shape = GeneratorSettings(size_decay=1, **dict(zip(SHAPE, group, strict=True)))
                    for sql in generate_queries(catalog, shape, seed=1)["sql"]:
                        counts.update(followed(cursor, catalog, planner, sql))
                        total += 1
                print_row(f"{total} {title}", *(counts[name] for name in ASPECTS))
