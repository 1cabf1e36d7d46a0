import msgspec
import pytest

from plancast.advice.pinning import pin
from plancast.planner.candidates import CandidatePlan, candidates
from plancast.planner.planner import Planner
from plancast.plans.alignment import Alignment
from plancast.plans.examples import target_text, task_operators
from plancast.plans.node_types import INPUTS, JOINS
from plancast.plans.tree import read_plan
from plancast.postgres.connection import read_only
from plancast.postgres.explain import explain
from plancast.sql.binder import bind
from plancast.sql.printer import sql_of
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings


@pytest.fixture
def actual(lahman):
    dsn, catalog = lahman
    with read_only(dsn) as connection:
        path = {"search_path": catalog.search_path[0], "jit": "off"}
        yield lambda sql, **settings: read_plan(explain(connection, sql, path | settings))


def generated(catalog, count, tables, advanced_share, join_on_share=0.5):
    settings = GeneratorSettings(
        count=count,
        min_tables=tables[0],
        max_tables=tables[1],
        size_decay=0.8,
        advanced_share=advanced_share,
        join_on_share=join_on_share,
    )
    return [bind(sql, catalog) for sql in generate_queries(catalog, settings, 4242)["sql"]]


def cheapest(catalog, query, **options):
    return CandidatePlan(Planner(catalog).search(query, **options).cheapest, {}).plan()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM people WHERE playerid = 'ruthba01'",
        "SELECT * FROM people WHERE weight BETWEEN 180 AND 200 AND namelast LIKE 'S%'",
        "SELECT * FROM people WHERE debut < '1950-01-01' OR birthcountry IN ('CAN', 'Cuba')",
        "SELECT * FROM batting WHERE teamid = 'SEA' AND hr IS NOT NULL",
        "SELECT * FROM salaries ORDER BY salary DESC LIMIT 5",
        "SELECT teamid, avg(salary) FROM salaries GROUP BY 1 HAVING count(*) > 3",
        "SELECT max(playerid) FROM people",
        "SELECT * FROM people JOIN halloffame USING (playerid)",
        "SELECT * FROM people p LEFT JOIN managers m USING (playerid) WHERE m.playerid IS NULL",
        "SELECT * FROM people WHERE playerid IN (SELECT playerid FROM awardsmanagers)",
        "SELECT count(*) FROM teams t JOIN salaries s USING (teamid, yearid) WHERE w > 110",
    ],
)
def test_rows_cost_and_shape_match_the_server(lahman, actual, sql):
    query = bind(sql, lahman[1])
    ours, theirs = cheapest(lahman[1], query), actual(sql_of(query))
    assert [node.type for node in ours.postorder()] == [node.type for node in theirs.postorder()]
    assert ours.rows == pytest.approx(theirs.rows, rel=0.02)
    assert ours.cost == pytest.approx(theirs.cost, rel=0.02)


def test_one_column_can_be_probed_with_values_from_two_tables(lahman):
    sql = (
        "SELECT * FROM managershalf m JOIN teamshalf h USING (teamid) CROSS JOIN parks k "
        "LEFT JOIN people p ON p.playerid = m.teamid AND p.playerid = k.parkkey WHERE k.id = 1"
    )
    plan = cheapest(lahman[1], bind(sql, lahman[1]))
    assert {node.join_type for node in plan.postorder()} & {"Left", "Right"}
    assert sorted(node.alias for node in plan.postorder() if node.table) == ["h", "k", "m", "p"]


def test_the_servers_settings_steer_the_search(lahman, actual):
    sql = "SELECT * FROM people JOIN halloffame USING (playerid)"
    for settings in ({"enable_hashjoin": "off"}, {"random_page_cost": "0.1"}):
        catalog = msgspec.structs.replace(lahman[1], settings=lahman[1].settings | settings)
        assert cheapest(catalog, bind(sql, catalog)).type == actual(sql, **settings).type
    assert actual(sql).type != actual(sql, enable_hashjoin="off").type


def test_a_rival_costs_what_the_server_says(lahman, actual):
    sql = "SELECT namelast, count(*) FROM people GROUP BY 1"
    rivals = candidates(Planner(lahman[1]).search(bind(sql, lahman[1])).cheapest, 8)
    plan = next(plan for each in rivals if (plan := each.plan()).inputs[0].type == "Sort")
    assert plan.cost == pytest.approx(actual(sql, enable_hashagg="off").cost, rel=0.02)


def test_observed_rows_replace_the_estimate(lahman):
    query = bind("SELECT * FROM people p JOIN batting b USING (playerid)", lahman[1])
    assert cheapest(lahman[1], query).type != "Nested Loop"
    assert cheapest(lahman[1], query, observed={frozenset("p"): 2}).type == "Nested Loop"


def test_most_generated_queries_get_the_servers_methods(lahman, actual):
    planner, right = Planner(lahman[1]), []
    for query in generated(lahman[1], 150, (1, 5), advanced_share=0.2):
        operators = task_operators(query, "operator_impl", False)
        plans = (
            CandidatePlan(planner.search(query).cheapest, {}).plan(),
            actual(sql_of(query)),
        )
        right.append(len({target_text(query, operators, p, "operator_impl") for p in plans}) == 1)
    assert sum(right) / len(right) > 0.85


@pytest.mark.parametrize(("count", "tables"), [(120, (1, 5)), (25, (9, 20))])
def test_every_candidate_is_a_legal_plan(lahman, count, tables):
    planner, rivals = Planner(lahman[1]), 0
    for query in generated(lahman[1], count, tables, advanced_share=0.6):
        plans = [each.plan() for each in candidates(planner.search(query).cheapest, 8)]
        rivals += len(plans) - 1
        scans = [sorted(node.alias for node in plan.postorder() if node.table) for plan in plans]
        for plan, aliases in zip(plans, scans, strict=True):
            Alignment(query, plan)
            assert set(aliases) == set(scans[0])
            for node in plan.postorder():
                assert len(node.inputs) >= INPUTS[node.type.lower()]
                assert (node.type in JOINS) == (node.join_type is not None)
                assert node.type != "Hash Join" or node.inputs[1].type == "Hash"
    assert rivals > count


def test_candidates_do_not_depend_on_where_objects_lie_in_memory(lahman):
    def plans():
        queries = generated(lahman[1], 150, (2, 3), advanced_share=0.8)
        found = [candidates(Planner(lahman[1]).search(query).cheapest, 8) for query in queries]
        return queries, [[each.plan().to_dict() for each in rivals] for rivals in found]

    (_, first), (_, second) = plans(), plans()
    assert first == second


def test_wide_joins_cost_about_what_the_servers_search_finds(lahman, actual):
    planner, ratios = Planner(lahman[1]), []
    for query in generated(lahman[1], 9, (12, 14), advanced_share=0, join_on_share=0):
        advice = pin(query, CandidatePlan(planner.search(query).cheapest, {}).plan(), exact=False)
        ratios.append(
            actual(advice.sql, **advice.settings).cost / (actual(sql_of(query)).cost + 0.01)
        )
    assert sorted(ratios)[len(ratios) // 2] < 1.1
