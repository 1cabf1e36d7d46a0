import json
from random import Random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from plancast.advice.aggregation.block import aggregating_block
from plancast.advice.aggregation.text import aggregate_early
from plancast.advice.grouping import Grouping, Masks
from plancast.advice.recipes import EAGER_PARALLEL, off
from plancast.plans.tree import read_plan
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.queries.build import build_graph
from plancast.tuning.options import Options
from plancast.tuning.rows import KnownRows
from plancast.tuning.settings import TuneSettings
from plancast.tuning.targets import targets_of
from plancast.tuning.trees import Trees


def targets(*statements, **columns):
    return targets_of(pd.DataFrame({"sql": statements, "weight": 2.0, "problem": None} | columns))


def test_only_values_that_vary_become_placeholders():
    template, other = targets(
        "SELECT a WHERE b = 'x' AND c > 1 AND d IN (-1, 2) AND e < DATE '2020-01-01' ORDER BY 1",
        "select a where b = 'x' and c > 1.5 and d in (3,2) and e < date '2021-01-01' order by 1",
        "SELECT a WHERE b = 'x' AND c > 1 AND d IN (-1, 2) AND e < DATE '2020-01-01' ORDER BY 2",
    )
    assert template.sql == (
        "SELECT a WHERE b = 'x' AND c > $1::numeric AND d IN ($2, 2) AND e < $3::date ORDER BY 1"
    )
    assert template.uses == {("1", "-1", "2020-01-01"): 2, ("1.5", "3", "2021-01-01"): 2}
    assert not other.uses and other.sql.endswith("ORDER BY 2")


def test_a_log_keeps_its_own_placeholders():
    (template,) = targets(
        "SELECT 'a', '1'",
        "SELECT NULL, '1'",
        template="SELECT $2, $1",
        parameters=[json.dumps(["1", "a"]), json.dumps(["1", None])],
    )
    assert template.sql == "SELECT $2, $1" and list(template.uses) == [("1", "a"), ("1", None)]


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


@given(seed=st.integers(0, 1000))
def test_a_changed_order_is_a_whole_tree(catalog, seed):
    sql = (
        "SELECT FROM a, b, c, b d, c e WHERE a.k = b.k AND b.p = c.id AND b.q = d.p AND d.r = e.id"
    )
    trees, joins, random = Trees(Masks(build_graph(sql, catalog))), [], Random(seed)
    seen = set()
    for _ in range(20):
        joins = trees.changed(joins, random)
        parts = {1, 2, 4, 8, 16}
        for outer, inner in joins:
            assert {outer, inner} <= parts
            parts = parts - {outer, inner} | {outer | inner}
        assert parts == {31}
        seen.add(frozenset(map(sum, joins)))
    assert len(seen) > 1


@pytest.mark.parametrize(("limit", "expected"), [(None, None), (1024, None), (9000, "9000kB")])
def test_memory_is_raised_only_as_far_as_allowed(limit, expected):
    options, random = Options({"work_mem": "4096"}, limit), Random(0)
    tried = [options.changed({}, random) for _ in range(500)]
    assert {each.get("work_mem") for each in tried} == {None, expected}
    assert {each.get("max_parallel_workers_per_gather") for each in tried} == {None, "0"}
    assert not options.allows({"work_mem": "99999kB"})


@pytest.mark.parametrize("changes", [{}, off("nestloop"), off("nestloop") | EAGER_PARALLEL])
def test_observed_rows_are_true_under_any_plan(dsn, catalog, slow, changes):
    with stopwatch(dsn, ["public"]) as watch:
        _, explained = watch.analyze(Run(slow(1), changes | {"jit": "off"}), 60_000)
    rows = KnownRows()
    rows.learn(Grouping(build_graph(slow(1), catalog), read_plan(explained["Plan"])))
    true = {1: 200, 2: 150, 4: 3000, 3: 56, 6: 150, 7: 56}
    seen = {mask: count for (mask, _), count in rows.seen.items()}
    assert 7 in seen and len(seen) > 2
    assert seen == pytest.approx({mask: true[mask] for mask in seen}, abs=2)


def test_rows_above_an_early_aggregate_say_nothing_of_the_plain_join(dsn, catalog):
    graph = build_graph("SELECT count(*) FROM a, b WHERE a.k = b.k", catalog)
    early = aggregate_early(aggregating_block(Masks(graph)), [], {1})
    with stopwatch(dsn, ["public"]) as watch:
        default, rewritten = (
            Grouping(
                graph, read_plan(watch.analyze(Run(sql, off("mergejoin", "nestloop")), 60_000)[1])
            )
            for sql in (graph.sql, early)
        )
    rows = KnownRows()
    rows.learn(rewritten)
    assert rows.seen[3, frozenset([1])] == 3000 and rows.seen[1, frozenset([1])] == 500
    assert rows.by_aliases(default) == {frozenset("a"): 4000, frozenset("b"): 3000}


def test_times_and_sizes_take_units(settings):
    def parsed(**changes):
        return TuneSettings(**settings.model_dump() | changes)

    assert [parsed(budget=text).budget for text in ("10m", "1.5 H", "90", 5)] == [600, 5400, 90, 5]
    assert parsed(max_work_mem="64MB").max_work_mem == 65536
    for wrong in ({"budget": "soon"}, {"budget": "-1s"}, {"max_work_mem": "64"}):
        with pytest.raises(ValidationError):
            parsed(**wrong)
