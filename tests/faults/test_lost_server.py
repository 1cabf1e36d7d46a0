"""PostgreSQL stops in the middle of the work. That says nothing about any query."""

import itertools
import json

import pytest
from click.testing import CliRunner

from plancast.cli import cli
from plancast.postgres.connection import ServerError
from plancast.postgres.copies import identified
from plancast.postgres.explain import explain_queries
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Stopwatch
from plancast.runtime.launch import source_parameters
from plancast.tuning.export import export
from plancast.tuning.run import tune_workload
from plancast.workloads.readers.workload import read_workload

LOST = r"Lost the connection to PostgreSQL at .*plancast-.*Check that the server is running"


@pytest.fixture
def stop_at(database, monkeypatch):
    """Stop the server just before the stopwatch's method is called for the nth time."""

    def arrange(method, nth, mode):
        original, calls = getattr(Stopwatch, method), itertools.count(1)

        def stopping(*arguments):
            if next(calls) == nth:
                database.stop(mode)
            return original(*arguments)

        monkeypatch.setattr(Stopwatch, method, stopping)

    return arrange


@pytest.mark.parametrize("mode", ["fast", "immediate"])
@pytest.mark.parametrize("value", ["2", "$1"])
def test_extraction_rejects_no_query(tmp_path, database, mode, value):
    (tmp_path / "q.sql").write_text(f"SELECT 1 FROM b; SELECT id FROM a WHERE x = {value}")
    queries, _ = read_workload(tmp_path / "q.sql", "postgres")
    catalog = read_catalog(database.dsn)
    with pytest.raises(ServerError, match=LOST):
        explain_queries(database.dsn, catalog, queries, 60, lambda *_: database.stop(mode))


def test_tuning_and_check_give_no_verdict_and_go_on_later(tmp_path, database, misplanned, stop_at):
    def tune():
        return tune_workload([identified(database.dsn)], catalog, queries, settings, None, 0)

    def records():
        return [*map(json.loads, (tmp_path / "measurements.jsonl").read_text().splitlines())]

    settings = source_parameters(f"tune.patience=3,tune.out={tmp_path}").tune
    catalog, (queries, _) = read_catalog(database.dsn), read_workload(misplanned, "postgres")
    kept = []
    # In the ranking, the search, the comparison of results, and the timed rounds.
    for point in (
        ("explain", 1, "fast"),
        ("analyze", 4, "immediate"),
        ("stream", 1, "fast"),
        ("fetch", 2, "immediate"),
    ):
        stop_at(*point)
        with pytest.raises(ServerError, match=LOST):
            tune()
        assert records()[: len(kept)] == kept
        kept = records()
        assert {each["type"] for each in kept} <= {"opened", "trial"}
        database.start()
    tuned = tune()
    assert tuned.advised and tuned.resumed_at and records()[: len(kept)] == kept

    export(tmp_path, tuned, catalog)
    stop_at("fetch", 1, "fast")
    result = CliRunner().invoke(cli, ["check", "--dsn", database.dsn, str(tmp_path)])
    assert result.exit_code == 2 and "Lost the connection" in result.output
    assert "FAILS" not in result.output and "holds" not in result.output
