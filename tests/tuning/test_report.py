from plancast.advice.stored import Entry
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report.page import render_report
from plancast.tuning.summary import summary


def test_a_large_workload_lists_its_timed_queries_first():
    entries = [Entry(f"SELECT {n}", note="not timed") for n in range(2500)]
    entries.append(Entry("SELECT 'timed'", default_ms=5.0))
    page = render_report(Tuned(list(map(Outcome, entries)), 1.0, 0.0, 150_000))
    assert page.count('class="query"') == 2501 and page.index('"q2501"') < page.index('"q1"')


def test_the_speed_up_says_what_it_covers():
    def said(*outcomes):
        return list(summary(Tuned(list(outcomes), 1.0, 0.0, 150_000)))[1]

    faster, refused = Entry("", default_ms=10.0, advised_ms=5.0), Entry("", note="it locks rows")
    assert said(Outcome(faster)).endswith("2.00x as fast. That covers the whole workload.")
    assert "covers 1 of the 2 queries. The others'" in said(Outcome(faster), Outcome(refused))
    logged = said(Outcome(faster, logged_ms=40), Outcome(refused, logged_ms=60))
    assert "40% of the logged time" in logged and "the whole workload is 1.25x" in logged
