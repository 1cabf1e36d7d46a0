"""Each rule has a file in cases/: queries, each with the rule's first rewrite or "no match".

To add a case, write its query, run `pytest tests/rewrites --rewrite-cases`, and read the result.
"""

from pathlib import Path

import pytest

from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.grouped_join import grouped_join
from plancast.rewrites.limit_branches import limit_branches
from plancast.rewrites.rewrite import changes_by
from plancast.rewrites.rules import RULES
from plancast.rewrites.two_level_distinct import two_level_distinct
from plancast.sql.properties import Facts
from plancast.tuning.targets import written_out

CASES, MARK = Path(__file__).with_name("cases"), "--> "
MOST_RUN = 8  # of one case's rewrites

each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)


def cases_of(rule):
    """Each case's own text, and its expected lines."""
    for text in (CASES / f"{rule.__name__}.sql").read_text().strip().split("\n\n"):
        lines = text.split("\n")
        expected = [line.removeprefix(MARK) for line in lines if line.startswith(MARK)]
        yield "\n".join(line for line in lines if not line.startswith(MARK)), expected


def rewrites(harness, rule, sql):
    written = harness.candidate(sql)
    return [written.after([each]) for each in changes_by(rule, Facts(written.query))]


def shown(found):
    more = [f"(and {len(found) - 1} more)"] * (len(found) > 1)
    return [*found[0].sql.split("\n"), *more] if found else ["no match"]


@each_rule
def test_a_rule_gives_the_expected_text(harness, rule, request):
    if request.config.getoption("--rewrite-cases"):
        found = [(sql, shown(rewrites(harness, rule, sql))) for sql, _ in cases_of(rule)]
        texts = ("\n".join([sql, *(MARK + line for line in lines)]) for sql, lines in found)
        (CASES / f"{rule.__name__}.sql").write_text("\n\n".join(texts) + "\n")
    for sql, expected in cases_of(rule):
        assert shown(rewrites(harness, rule, sql)) == expected, sql


@each_rule
def test_its_cases_keep_their_results(harness, rule):
    found = {sql: rewrites(harness, rule, sql) for sql, _ in cases_of(rule)}
    chains = [
        (harness.candidate(sql), own[:: len(own) // MOST_RUN + 1] + own[-1:])
        for sql, own in found.items()
    ]
    assert not (difference := harness.first_difference(chains)), difference


def test_random_queries_keep_their_results_under_random_chains(harness, request):
    count = request.config.getoption("--rewritten-queries")
    assert not (difference := harness.random_difference(RULES, count)), difference
    print("Rewrites by rule:", ", ".join(f"{name} {n:,}" for name, n in harness.used.most_common()))


@pytest.mark.parametrize(("bound", "moves"), [("$2", True), ("10 / $2", False)])
def test_what_may_fail_for_some_values_stays_in_its_case(harness, bound, moves):
    count = f"(SELECT count(*) FROM sale s WHERE s.client_id = c.id AND s.quantity > {bound})"
    sql = f"SELECT CASE WHEN $1 THEN {count} END FROM client c"
    assert bool(rewrites(harness, grouped_join, sql)) == moves


def test_a_subquery_that_is_spelled_again_as_a_key_keeps_its_aliases(harness):
    count = "(SELECT count(*) FROM sale s WHERE s.client_id = c.id)"
    sql = f"SELECT {count}, count(*) FROM client c GROUP BY {count}"
    assert harness.candidate(sql).sql == sql


@pytest.mark.parametrize(("collation", "is_carried"), [("", True), ('COLLATE "C"', False)])
def test_a_filter_is_carried_only_to_a_key_of_its_collation(harness, collation, is_carried):
    names = f"WITH w AS (SELECT lower(name {collation}) AS name FROM city)"
    rows = "(SELECT lower(name) AS name FROM item) i WHERE i.name = w.name"
    sql = f"{names} SELECT (SELECT count(*) FROM {rows}) FROM w WHERE w.name < 'B'"
    assert ("i.name < 'B'" in rewrites(harness, grouped_join, sql)[0].sql) == is_carried


@pytest.mark.parametrize(
    ("rule", "sql"),
    [
        (two_level_distinct, "SELECT count(DISTINCT item_id), sum(quantity * {}) FROM sale"),
        (early_aggregation, "SELECT sum(quantity * {}) FROM sale JOIN visit USING (client_id)"),
    ],
)
def test_a_sum_whose_type_a_driver_decides_is_not_split(harness, rule, sql):
    """With 1.5 for the placeholder it is no bigint."""
    assert rewrites(harness, rule, sql.format("$1::numeric"))
    assert not rewrites(harness, rule, sql.format("$1"))


@pytest.mark.parametrize("values", [("2", "1"), (None, "1"), ("2", None), (str(2**63 - 1), "1")])
def test_a_page_that_placeholders_choose_is_cut_in_each_branch(harness, values):
    sql = "SELECT id FROM sale UNION ALL SELECT id FROM item ORDER BY 1 LIMIT $1 OFFSET $2"
    (new,) = rewrites(harness, limit_branches, sql)
    old, new = (harness.candidate(written_out(each, values)) for each in (sql, new.sql))
    assert not (difference := harness.difference(old, [new])), difference
