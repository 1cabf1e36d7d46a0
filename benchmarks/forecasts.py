"""How soon `tune` finds its gain, with its forecasts and with tune.forecast=false.

The gain is by the search's own timings. A plan that both runs timed counts with the same time in
both, or noise would decide when a curve crosses the line.
"""

import math
from pathlib import Path

from harness import Setup, print_header, print_row, stored
from tuning import BUDGET, records_of, tuned, workload

from plancast.tuning.journal import Trial, Verdict
from plancast.tuning.outcomes import Tuned

NEARLY = 0.9


def curve(records: list, times: dict, unfinished: dict) -> list[tuple[float, float, float]]:
    """After each run: the seconds, those not spent on proofs, and the workload's best time."""
    lost = {(r.target, r.signature) for r in records if isinstance(r, Verdict) and r.is_lost}
    best, points, proving, last = dict(unfinished), [], 0.0, 0.0
    for each in records:
        proving, last = proving + (each.at - last) * isinstance(each, Verdict), each.at
        if isinstance(each, Trial):
            if each.finished and (key := (each.target, each.signature)) not in lost:
                best[each.target] = min(best[each.target], times[key])
            points.append((each.at, each.at - proving, sum(best.values())))
    return points


def print_comparison(folders: dict[str, Path]) -> None:
    records = {name: records_of(folder) for name, folder in folders.items()}
    trials = [each for own in records.values() for each in own if isinstance(each, Trial)]
    times, longest = {}, {}
    for each in trials:
        # Until a plan has finished, a query counts with the longest that any run of it took.
        longest[each.target] = max(longest.get(each.target, 0), each.ms)
        if each.finished:
            key = each.target, each.signature
            times[key] = min(times.get(key, math.inf), each.ms)
    curves = {name: curve(own, times, longest) for name, own in records.items()}

    def reached(points: list, final_ms: float) -> str:
        found = next((each for each in points if NEARLY * each[2] <= final_ms), None)
        return f"{found[1]:.1f} s; {found[0]:.1f} s" if found else "never"

    print_header(
        *("forecasts", "runs", "best found, ms", "proven, ms"),
        *("90% of its own gain: searching; with proofs", "90% of the gain with none"),
    )
    for name, points in curves.items():
        proven = Tuned.load(stored(folders[name], "tune/outcomes")).total_ms()[1]
        print_row(
            *(name, len(points), f"{points[-1][2]:,.0f}", f"{proven:,.0f}"),
            *(reached(points, points[-1][2]), reached(points, curves["off"][-1][2])),
        )


def measure(setup: Setup, name: str) -> None:
    budget = BUDGET / setup.shrink
    with workload(setup, name) as (dsn, queries, path, _):
        folders = {
            arm: tuned(setup.work, arm, dsn, path, budget, "--params", f"tune.forecast={value}")
            for arm, value in (("on", "true"), ("off", "false"))
        }
    print(f"{len(queries)} queries, {budget:.0f} s.\n")
    print_comparison(folders)
