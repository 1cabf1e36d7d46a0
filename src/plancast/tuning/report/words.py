"""Numbers, remedies and the parts of advice, in the words of the report and the console."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import getdoc, getmodule
from typing import NamedTuple

from plancast.advice.stored import Part
from plancast.rewrites.rewrite import Step
from plancast.rewrites.rules import RULES

# The options of `plancast tune` that a remedy may name, as `kedro run` takes them.
KEDRO_OPTIONS = {
    "--queries": "--params workload.path=PATH",
    "--encoding": "--params workload.encoding=NAME",
    "--ties any": "--params tune.ties=any",
    "--budget": "--params tune.budget=TIME",
    "--timeout": "--params tune.proof.timeout=TIME",
    "--max-work-mem": "--params tune.max_work_mem=SIZE",
    "--max-index-size": "--params tune.max_index_size=SIZE",
    "--max-indexes": "--params tune.max_indexes=N",
    "--sandbox": "--params tune.sandbox=true",
}

_NAMED = 4  # queries in a list

UNKNOWN_SETTING = "Change a planner setting."
_METHODS = {
    **{"nestloop": "nested loops", "hashjoin": "hash joins", "mergejoin": "merge joins"},
    **{"seqscan": "sequential scans", "indexscan": "index scans", "bitmapscan": "bitmap scans"},
    **{"indexonlyscan": "index-only scans", "hashagg": "hashed grouping", "sort": "sorts"},
    **{"memoize": "caching a nested loop's lookups", "material": "storing a join's inner rows"},
    **{"incremental_sort": "incremental sorts", "parallel_hash": "shared hash tables"},
}
_SETTINGS = {
    "jit = off": "Skip JIT compilation.",
    "jit": "Compile the query's expressions.",
    "join_collapse_limit = 1": "Join the tables in the order in which they are written.",
    "join_collapse_limit": "Let the planner try more join orders.",
    "from_collapse_limit = 1": "Plan each subquery in FROM by itself.",
    "from_collapse_limit": "Let the planner merge more subqueries into the join.",
    "max_parallel_workers_per_gather = 0": "Run without parallel workers.",
    "plan_cache_mode": "Plan a prepared statement for its own values, so that the rest applies.",
    "work_mem": "Give sorts and hashes more memory before they spill to disk.",
    "random_page_cost": "Change what the planner charges for reads through an index.",
    "cpu_tuple_cost": "Change what the planner charges for each row.",
    "cpu_operator_cost": "Change what the planner charges for each comparison.",
}


class WordedChange(NamedTuple):
    """One rule or setting of a piece of advice."""

    name: str
    words: str
    places: list[str]  # the relations of each FROM that a rule rewrote
    part: Part | None


def for_command(text: str, is_kedro: bool) -> str:
    """A remedy with options that work for the command that was used.

    >>> for_command("raise --budget", is_kedro=True)
    'raise --params tune.budget=TIME'
    """
    for option, parameter in KEDRO_OPTIONS.items() if is_kedro else ():
        text = text.replace(option, parameter)
    return text


def changes(
    steps: Sequence[Step], settings: Mapping[str, str], parts: Sequence[Part] = ()
) -> Iterator[WordedChange]:
    """What advice does. A rule is described by the first paragraph of its module's docstring."""
    measured = {name: part for part in parts for name in part.names}
    modules = {rule.__name__: getmodule(rule) for rule in RULES}
    for rule in dict.fromkeys(step.rule for step in steps):
        words = getdoc(modules[rule]) if rule in modules else None
        places = [", ".join(s.relations) for s in dict.fromkeys(steps) if s.rule == rule]
        first = " ".join((words or rule).partition("\n\n")[0].replace("`", "").split())
        yield WordedChange(rule, first, [*filter(None, places)], measured.get(rule))
    for name, value in settings.items():
        yield WordedChange(f"{name} = {value}", _setting(name, value), [], measured.get(name))


def _setting(name: str, value: str) -> str:
    if method := _METHODS.get(name.removeprefix("enable_")):
        return f"Steer the planner away from {method}." if value == "off" else f"Allow {method}."
    general = _SETTINGS.get("jit" if name.startswith("jit") else name, UNKNOWN_SETTING)
    if "parallel" in name:
        general = "Make parallel plans look cheaper to the planner."
    return _SETTINGS.get(f"{name} = {value}", general)


def duration(ms: float) -> str:
    if ms >= 7_200_000:
        return f"{ms / 3_600_000:,.1f} h"
    if ms >= 120_000:
        return f"{ms / 60_000:,.1f} min"
    return f"{ms / 1000:.2f} s" if ms >= 1000 else f"{ms:.{1 if ms >= 1 else 2}f} ms"


def amount(count: float) -> str:
    """
    >>> amount(41_200), amount(2_460_000)
    ('41,200', '2.5 million')
    """
    if count >= 1e9:
        return f"{count / 1e9:,.1f} billion"
    return f"{count / 1e6:.1f} million" if count >= 1e6 else f"{count:,.0f}"


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{amount(count)} {noun if round(count) == 1 else plural or noun + 's'}"


def listed_queries(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _NAMED:,} more" * (len(numbers) > _NAMED)
    return f"{'queries' if numbers[1:] else 'query'} {', '.join(map(str, numbers[:_NAMED]))}{more}"


def size(kilobytes: float) -> str:
    if kilobytes >= 1024**2:
        return f"{kilobytes / 1024**2:,.1f} GB"
    return f"{kilobytes / 1024:,.1f} MB" if kilobytes >= 1024 else f"{kilobytes:,.0f} kB"


def percent(share: float) -> str:
    """Never 100% for a part that is not the whole."""
    return f"{min(share, 0.99) if share < 1 else share:.0%}"


def factor(before: float, after: float) -> str:
    ratio = before / max(after, 0.001)
    return f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 2 else 2}f}x"


def shortened(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length and len(text) <= 4 * length else line[: length - 1] + "…"
