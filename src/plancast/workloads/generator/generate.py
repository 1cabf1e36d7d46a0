"""A workload of generated queries."""

from collections import defaultdict
from collections.abc import Collection
from itertools import accumulate
from random import Random

import pandas as pd

from plancast.errors import PlancastError
from plancast.plans.operators import operators_of
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.workloads.generator.columns import queryable_tables
from plancast.workloads.generator.foreign_keys import Link, all_links, written_links
from plancast.workloads.generator.resemblance import shape_of, varied
from plancast.workloads.generator.schema_graph import SchemaGraph
from plancast.workloads.generator.settings import GeneratorSettings
from plancast.workloads.generator.shapes import Shape, random_shape
from plancast.workloads.generator.statement import write_statement
from plancast.workloads.identity import query_id

RESEMBLING_SHARE = 0.7
MAX_EXAMPLES = 10_000
_COMPLEX_WEIGHT = 3  # of an example with three or more operators
_MAX_REPEATS = 1000  # in a row, before a tiny schema counts as exhausted


def generate_queries(
    catalog: Catalog,
    settings: GeneratorSettings,
    seed: int,
    examples: pd.DataFrame | None = None,
    databases: Collection[str] | None = None,
) -> pd.DataFrame:
    """Distinct queries on `databases` (by default, all), as a queries frame.

    `examples` lend their joins, and most of the queries take the shape of one of them.
    """
    rng = Random(seed)
    wanted = sorted(catalog.databases if databases is None else set(databases))
    names = [name for name in wanted if queryable_tables(catalog.of(name))]
    if not names and settings.count:
        raise PlancastError(
            "there is no table to write queries for; check the database's name and the role's "
            "right to SELECT"
        )
    studied = _Examples(catalog, _sample(examples, names, rng), settings)
    graphs: dict[str, SchemaGraph] = {}
    written: dict[tuple[str, str], None] = {}
    repeats = 0
    while len(written) < settings.count and repeats < _MAX_REPEATS:
        if studied.shapes and rng.random() < RESEMBLING_SHARE:
            ((database, shape),) = rng.choices(studied.shapes, cum_weights=studied.weights)
            shape = varied(shape, settings.max_tables, rng)
        else:
            database, shape = rng.choice(names), random_shape(settings, rng)
        if database not in graphs:
            own = catalog.of(database)
            graphs[database] = SchemaGraph(own, all_links(own, studied.links[database]))
        query = database, write_statement(graphs[database], shape, rng)
        repeats = repeats + 1 if query in written else 0
        written[query] = None
    rows = [(f"generated-{query_id(*query)}", *query, 1.0, None) for query in written]
    types = {
        "query_id": "str",
        "database": "str",
        "sql": "str",
        "weight": "float",
        "problem": "str",
    }
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _sample(examples: pd.DataFrame | None, names: list[str], rng: Random) -> list[tuple[str, str]]:
    if examples is None:
        return []
    own = examples[examples["database"].isin(names)]
    distinct = sorted(set(zip(own["database"], own["sql"], strict=True)))
    return rng.sample(distinct, min(len(distinct), MAX_EXAMPLES))


class _Examples:
    """The links of all examples, and the shapes of those of the wanted sizes."""

    def __init__(
        self, catalog: Catalog, queries: list[tuple[str, str]], settings: GeneratorSettings
    ) -> None:
        self.links: dict[str, list[Link]] = defaultdict(list)
        self.shapes: list[tuple[str, Shape]] = []
        weights = []
        for database, sql in queries:
            try:
                query = bind(sql, catalog.of(database))
            except QueryError:
                continue
            self.links[database] += written_links(query)
            shape = shape_of(query)
            if settings.min_tables <= shape.total_tables <= settings.max_tables:
                self.shapes.append((database, shape))
                operators = len(operators_of(query, all_operators=False))
                weights.append(_COMPLEX_WEIGHT if operators >= 3 else 1)
        self.weights = list(accumulate(weights))
