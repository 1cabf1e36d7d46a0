"""The test harness's random queries under random chains of rules, many more than CI runs."""

import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
from databases import create_database
from harness import Setup, print_header, print_row

from plancast.postgres.cluster import private_cluster
from plancast.rewrites.rules import RULES

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.rewrites.rule_harness import DATABASES, Harness

REWRITTEN, SEEDS = 100_000, 20


def compared(server: str, count: int, seed: int) -> tuple[Counter, str | None]:
    with create_database(server, f"rules{seed}") as (dsn, cursor):
        harness = Harness(dsn, cursor.connection)
        try:
            difference = harness.random_difference(RULES, count, seed)
        except AssertionError as error:  # A rewrite has no text.
            difference = str(error)
    found = difference or "no difference"
    print(f"seed {seed}, {harness.used.total():,} rewrites: {found}", file=sys.stderr, flush=True)
    return harness.used, difference


def measure(setup: Setup) -> None:
    started, count = time.monotonic(), REWRITTEN // SEEDS // setup.shrink
    with private_cluster() as server, ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(pool.map(partial(compared, server, count), range(1, SEEDS + 1)))
    if differences := [difference for _, difference in found if difference]:
        raise click.ClickException("\n\n".join(differences))
    used = sum((each for each, _ in found), Counter())
    print_header("rule", "rewrites")
    for rule in RULES:
        print_row(rule.__name__, f"{used[rule.__name__]:,}")
    print(
        f"\nNo difference in {used.total():,} rewritten queries, each on {DATABASES} databases,"
        f" in {time.monotonic() - started:,.0f} s."
    )
