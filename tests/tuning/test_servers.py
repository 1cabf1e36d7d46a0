"""Tuning on two servers at once."""

import multiprocessing
import os
from functools import partial
from time import sleep

import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn, parse_dsn

from plancast.errors import PlancastError
from plancast.postgres.cluster import private_cluster
from plancast.postgres.copies import distinct_copies, identified
from plancast.tuning.journal import FILE, Trial, Verdict, read_journal
from plancast.tuning.processes import run_side_by_side
from plancast.tuning.run import dealt

FILES = (FILE, "measurements.2.jsonl")


@pytest.fixture(scope="module")
def second(misleading):
    with private_cluster() as server:
        yield misleading(server)


def measured(path):
    """The server that a journal is of, and the targets of its trials and of its verdicts."""
    opened, records = read_journal(path.read_bytes(), path)
    return opened.server, *(
        {each.target for each in records if isinstance(each, kind)} for kind in (Trial, Verdict)
    )


def test_a_query_stays_on_its_server_through_a_stop(tmp_path, tune, slow, dsn, second):
    queries = [slow(1, f"count(*) + {n} AS n{n}") for n in range(3)] + ["SELECT random()"]
    paths = [tmp_path / name for name in FILES]

    def stop(done, total):
        if all(b'"trial"' in path.read_bytes() for path in paths):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path, queries, stop, dsns=[dsn, second])
    assert not multiprocessing.active_children()
    kept = [path.read_bytes() for path in paths]

    tuned = tune(tmp_path, queries[::-1], dsns=[second, dsn])
    assert [each.entry.query for each in tuned.outcomes] == queries[::-1]
    assert "volatile" in tuned.outcomes[0].entry.note
    assert len(tuned.advised) == 3 and tuned.resumed_at > 0
    assert all(path.read_bytes().startswith(old) for path, old in zip(paths, kept, strict=True))
    servers, searched, proved = zip(*map(measured, paths), strict=True)
    assert servers == (identified(dsn).identity, identified(second).identity)
    assert searched == proved and list(map(len, searched)) == [2, 1]
    assert searched[0].isdisjoint(searched[1])


def test_one_servers_times_are_never_used_for_another(tmp_path, tune, dsn, second):
    tune(tmp_path, ["SELECT count(*) FROM a"])
    before = (tmp_path / FILE).read_bytes()
    tune(tmp_path, ["SELECT count(*) FROM b"], dsns=[second])
    server, searched, _ = measured(tmp_path / FILE)
    assert server == identified(second).identity and len(searched) == 1
    assert (tmp_path / "measurements.outdated.jsonl").read_bytes() == before


def test_a_server_under_two_spellings_counts_once(dsn, second):
    respelt = make_dsn(dsn, host=parse_dsn(dsn)["host"] + "/.")
    servers = list(map(identified, [dsn, respelt, second, dsn]))
    assert servers[0].identity.place != servers[1].identity.place
    assert [each.dsn for each in distinct_copies(servers)] == [dsn, second]


def test_a_server_with_another_schema_is_refused(dsn, second, execute):
    execute(second, "CREATE INDEX extra ON a (k)")
    try:
        with pytest.raises(PlancastError, match=r"(?s)DSN 2 .* no copy.*on \(k\) is new"):
            distinct_copies([identified(dsn), identified(second)])
    finally:
        execute(second, "DROP INDEX extra")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (partial(identified, "no DSN"), "DSN is malformed"),
        (partial(os._exit, 1), "The process for failing ended"),
    ],
)
def test_a_failure_on_one_server_stops_the_others(job, message):
    with pytest.raises(PlancastError, match=message):
        run_side_by_side({"endless": partial(sleep, 10**6), "failing": job}, lambda: None)
    assert not multiprocessing.active_children()


@given(st.lists(st.text(max_size=2), unique=True), st.integers(1, 5), st.randoms())
def test_dealing_is_even_and_a_second_deal_moves_nothing(queries, servers, random):
    shares = dealt(queries, [[]] * servers)
    assert sorted(query for share in shares for query in share) == sorted(queries)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    random.shuffle(queries)
    assert list(map(set, dealt(queries, shares))) == list(map(set, shares))
