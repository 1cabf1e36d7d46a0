from plancast.advice.stored import Entry
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report import render_report


def test_a_large_workload_lists_its_timed_queries_and_counts_the_rest():
    entries = [Entry(f"SELECT {n}", note="not timed") for n in range(2500)]
    entries.append(Entry("SELECT 'timed'", default_ms=5.0))
    page = render_report(Tuned(list(map(Outcome, entries)), [], 1.0, 0.0, 150_000))
    assert page.count("<code>SELECT") == 1000
    assert "<th>2501<td>" in page and "And 1,501 more" in page
