"""Proofs for queries whose default does not finish."""

import pytest

from plancast.advice.planner_settings import NO_JIT, off
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import stopwatch
from plancast.sql.binder import bind
from plancast.tuning.finalists import Finalists
from plancast.tuning.journal import FILE, Verdict, open_journal, read_journal
from plancast.tuning.proof import Prover
from plancast.tuning.report.page import render_report
from plancast.tuning.targets import Target
from plancast.tuning.trials import ServerSession, Trials

# The planner expects a few rows of each table, and nests loops over all of them.
NESTED = (
    "SELECT a.id, a.x FROM a, b, b d WHERE a.id = b.id AND a.id = d.id AND x % 1 = 0 AND y % 1 = 0"
    " AND b.p % 1 = 0 AND b.q % 1 = 0 AND d.p % 1 = 0 AND d.q % 1 = 0 ORDER BY x LIMIT {}"
)
# No setting speeds up its subplan, so only the default can give the rows to compare with.
ENDLESS = (
    "SELECT sum((SELECT count(*) FROM a WHERE a.k = b.k AND a.x = c.id)) FROM b, c WHERE c.id < 30"
)


@pytest.mark.parametrize(("limit", "is_proven"), [(150, True), (151, False)])
def test_a_reference_stands_in_unless_the_limit_cuts_a_tie(
    tmp_path, dsn, settings, limit, is_proven
):
    catalog, sql = read_catalog(dsn), NESTED.format(limit)
    left_ms = 20_000 if is_proven else 200
    with stopwatch(dsn, ["public"]) as watch, open_journal(tmp_path, catalog) as journal:
        trials = Trials(ServerSession(watch, catalog, journal), Target(sql, 1), bind(sql, catalog))
        trials.run(trials.default, 100)
        own = Finalists(trials, Prover(watch, settings.proof, lambda: left_ms), journal)
        assert own.is_open_ended
        trials.run(trials.planned(trials.default.candidate.under(NO_JIT | off("nestloop"))), 9000)
        assert not own.is_open_ended
        own.prove()
        assert own.is_open_ended != is_proven
        assert bool(own.proven and own.proven.reference) == is_proven, journal.verdicts


def test_waits_in_vain_leave_the_others_their_advice_and_are_not_repeated(tmp_path, tune, slow):
    tuned = tune(tmp_path, [slow(1), ENDLESS], budget=3, max_indexes=0)
    quick, waiting = tuned.outcomes
    assert "per_key" in waiting.unverified_sql and "check its rows" in render_report(tuned)
    assert quick.entry.advice and not waiting.entry.advice and waiting.unverified_ms
    records = read_journal((tmp_path / FILE).read_bytes(), tmp_path)[1]
    assert sum(isinstance(each, Verdict) and not each.compared for each in records) <= 2
