"""The test harness's random queries under random chains of rules, many more than CI runs."""

from pathlib import Path

from harness import Setup, timed

REWRITTEN = 100_000
TESTS = Path(__file__).parents[1] / "tests/rewrites/test_rules.py"


def measure(setup: Setup) -> None:
    count = REWRITTEN // setup.shrink
    cost = timed(setup.work, "pytest", TESTS, "-k", "random_chains", "--rewritten-queries", count)
    print(f"No difference in {count:,} rewritten queries, in {cost.seconds:,.0f} s.")
