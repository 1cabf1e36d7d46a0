"""Which runs on a user's own database reuse their plans, and which notice a change."""

import json

import pytest

from plancast.postgres.connection import writable

QUERIES = "SELECT * FROM t WHERE a = 1 AND b = 1; SELECT * FROM u"


@pytest.fixture
def source(new_database):
    with writable(dsn := new_database("reused")) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(
            "CREATE TABLE t AS SELECT n % 10 AS a, n % 10 AS b FROM generate_series(1, 1000) n;"
            "CREATE TABLE u AS SELECT 1 AS a; ANALYZE"
        )
        yield dsn, cursor


def test_plans_are_reused_until_the_database_the_file_or_a_parameter_changes(new_project, source):
    (dsn, cursor), project = source, new_project()
    (project.folder / "queries.sql").write_text(QUERIES)

    def run(stages="ingestion,plan_extraction", timeout=10):
        """Whether the plans were reused, and the rows that each expects."""
        parameters = f"--params=workload.path=queries.sql,explain.timeout_seconds={timeout}"
        arguments = (f"--pipelines={stages}", "--env=source", parameters)
        printed = project.run(*arguments, PLANCAST_SOURCE_DSN=dsn)
        plans = project.catalog.load("plans")["plan"]
        return "Reusing" in printed, [json.loads(plan)["Plan Rows"] for plan in plans]

    assert run() == (False, [10, 1])
    assert run() == (True, [10, 1])
    cursor.execute("CREATE STATISTICS s (dependencies) ON a, b FROM t; ANALYZE t")
    assert run() == (False, [100, 1])
    (project.folder / "queries.sql").write_text(QUERIES.replace("AND b = 1", "OR a = 2"))
    assert run() == (False, [190, 1])

    cursor.execute("BEGIN; LOCK u")
    assert run("plan_extraction", timeout=1) == (False, [190])
    cursor.execute("ROLLBACK")
    assert run("plan_extraction", timeout=1) == (False, [190, 1])
