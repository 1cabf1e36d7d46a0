"""Each file in plans/ holds queries, with the plan that PostgreSQL 15 gives each as a comment.

A query may follow `SET name = value;` lines, in pg_settings' units. To add a case, write its query
and run `pytest tests/planner --rewrite-plans` on PostgreSQL 15.
"""

from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec import structs

from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.tree import read_plan
from plancast.postgres.connection import read_only
from plancast.postgres.explain import explain
from plancast.sql.binder import bind

FILES = sorted(Path(__file__).with_name("plans").glob("*.sql"))
VERSION = 15
PLAN = "--> "


class Case(NamedTuple):
    written: list[str]
    expected: list[str]

    @property
    def sql(self):
        return "\n".join(line for line in self.written if not line.startswith(("--", "SET ")))[:-1]

    @property
    def settings(self):
        return dict(line[4:-1].split(" = ") for line in self.written if line.startswith("SET "))


def cases_in(file):
    for text in file.read_text().strip().split("\n\n"):
        lines = text.split("\n")
        expected = [line.removeprefix(PLAN) for line in lines if line.startswith(PLAN)]
        yield Case([line for line in lines if not line.startswith(PLAN)], expected)


def outline(node, depth=0):
    words = (node.subplan_kind, node.type, node.join_type, node.strategy, node.table)
    own = "  " * depth + " ".join(filter(None, words))
    return [own, *(line for child in node.children for line in outline(child, depth + 1))]


def servers_plan(lahman, case):
    with read_only(lahman[0]) as connection:
        settings = {"search_path": lahman[1].search_path[0], "jit": "off", **case.settings}
        return read_plan(explain(connection, case.sql, settings))


def our_plan(catalog, case):
    catalog = structs.replace(catalog, settings=catalog.settings | case.settings)
    return CandidatePlan(Planner(catalog).search(bind(case.sql, catalog)).cheapest, {}).plan()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_search_finds_the_expected_plans(lahman, file, request):
    if request.config.getoption("--rewrite-plans"):
        assert lahman[1].server_version // 10_000 == VERSION
        plans = ((case.written, outline(servers_plan(lahman, case))) for case in cases_in(file))
        texts = ("\n".join([*own, *(PLAN + line for line in plan)]) for own, plan in plans)
        file.write_text("\n\n".join(texts) + "\n")
    catalog = structs.replace(lahman[1], server_version=VERSION * 10_000)
    for case in cases_in(file):
        assert outline(our_plan(catalog, case)) == case.expected, case.sql


@pytest.mark.parametrize(
    "case", [pytest.param(c, id=f"{f.stem}-{i}") for f in FILES for i, c in enumerate(cases_in(f))]
)
def test_this_server_agrees_in_plan_and_cost(lahman, case):
    ours, theirs = our_plan(lahman[1], case), servers_plan(lahman, case)
    assert outline(ours) == outline(theirs)
    assert ours.cost == pytest.approx(theirs.cost, rel=0.05)
